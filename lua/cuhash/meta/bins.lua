---@meta _

---@class cuhash
---@field bins cuhash.bins

---Quantile bins, which convert float rows to small integer coordinates.
---@class cuhash.bins
local bins = {}

---The bin boundaries of each column. `#cuts` is the column count.
---@class cuhash.Cuts
---@operator len: integer
local Cuts = {}

---Rows in which each value is replaced by its bin. `#page` is the number of rows.
---@class cuhash.Page
---@operator len: integer
local Page = {}

---An open file of pages. `#f` is the number of pages.
---@class cuhash.Pages
---@operator len: integer
local Pages = {}

---@class cuhash.PageOptions
---@field dense? boolean by default, true if no value is missing
---@field sparse_threshold? number columns of lower density are stored sparsely; default 0.2

---@class cuhash.PageFormat
---@field write fun(page: cuhash.Page): string?, string?
---@field read fun(bytes: string): cuhash.Page?, string?

---Computes cuts at the exact quantiles of each column, for at most `max_bins` (default 256) bins.
---@param values cuhash.Values
---@param options? {max_bins?: integer, device?: cuhash.Device}
---@return cuhash.Cuts
function bins.fit(values, options) end

---Creates cuts from a list that has, per column, the lower bound and then each bin's upper bound.
---@param list number[][]
---@param options? {max_bins?: integer, categorical?: boolean, device?: cuhash.Device}
---@return cuhash.Cuts
function bins.cuts(list, options) end

---Writes a list or an iterator of pages to one file, numbering their rows consecutively.
---@param path string
---@param pages cuhash.Page[]|fun(): cuhash.Page?
---@param options? {format?: string}
---@return true? saved
---@return string? message
function bins.save(path, pages, options) end

---Opens and validates a page file, and caches up to `resident` (default 4) pages in memory.
---@param path string
---@param options? {format?: string, cuts?: cuhash.Cuts, resident?: integer, device?: cuhash.Device}
---@return cuhash.Pages? file
---@return string? message
function bins.open(path, options) end

---Parses a page from its raw serialised bytes.
---@param bytes string
---@param options? {cuts?: cuhash.Cuts, device?: cuhash.Device}
---@return cuhash.Page? page
---@return string? message
function bins.parse(bytes, options) end

---Registers a page format in this Lua state, for `save` and `open`.
---@param name string
---@param format cuhash.PageFormat
function bins.register(name, format) end

---Returns the format names, in registration order.
---@return string[]
function bins.formats() end

---Bins `values`, as float32, into a page. NaN is a missing value.
---@param values cuhash.Values
---@param options? cuhash.PageOptions
---@return cuhash.Page
function Cuts:bin(values, options) end

---Creates a page from 1-based bin numbers, with 0 for a missing value.
---@param coords cuhash.Values
---@param options? cuhash.PageOptions
---@return cuhash.Page
function Cuts:page(coords, options) end

---Returns the cuts as the list that `bins.cuts` accepts.
---@return number[][]
function Cuts:totable() end

---Returns the device that stores the cuts and runs `bin`.
---@return cuhash.Device
function Cuts:device() end

---Frees the memory now, unless a page uses it.
function Cuts:close() end

---Returns the N x D 1-based bin numbers, with 0 for a missing value.
---@param options? {out?: cuhash.Buffer, base?: integer}
---@return cuhash.Buffer
function Page:coords(options) end

---Returns the value count of each bin, concatenated over the columns.
---@return cuhash.Buffer
function Page:hits() end

---Returns the bins of the non-missing values in `column`, and their rows within the page.
---@param column integer
---@return cuhash.Buffer bins
---@return cuhash.Buffer rows
function Page:column(column) end

---@class cuhash.PageInfo
---@field first_row integer the 1-based number of the page's first row in its file
---@field dense boolean
---@field max_bins integer
---@field sparse_threshold number
---@field width integer bytes per bin number

---Returns the page's position in its file and its storage parameters.
---@return cuhash.PageInfo
function Page:info() end

---Returns the cuts that the page was binned with.
---@return cuhash.Cuts
function Page:cuts() end

---Serialises the page in the format of XGBoost 2.1.
---@return string
function Page:bytes() end

---Returns the device that stores the page.
---@return cuhash.Device
function Page:device() end

---Frees the memory now, unless the page's file caches it.
function Page:close() end

---Returns page `number`, which stays valid after the file is closed.
---@param number integer
---@return cuhash.Page? page
---@return string? message
function Pages:page(number) end

---Returns an iterator over all pages, which `bins.save` accepts.
---@return fun(): cuhash.Page?
function Pages:pages() end

---Returns the format, the page and row counts, and the page cache's hit and load counts.
---@return {format: string, pages: integer, rows: integer, page_hits: integer, page_loads: integer}
function Pages:stats() end

---Closes the file and releases the cached pages.
function Pages:close() end
