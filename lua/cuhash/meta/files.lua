---@meta _

---@class cuhash
local cuhash = {}

---@class cuhash.Buffer
local Buffer = {}

---@class cuhash.LoadOptions
---@field format? string an extension such as "ply", to override the path's own
---@field columns? (integer|string)[] the buffer's columns; by default the positions, or else all
---@field fields? boolean|"all"|(integer|string)[] the other numeric columns, all others, or these
---@field dtype? cuhash.Dtype the buffer's type; by default the file's own
---@field width? integer float32 values in each row of a .bin file
---@field decimal? "."|"," the decimal separator of a text file, if it is ambiguous
---@field name? string the tensor of a pack that has several
---@field device? cuhash.Device

---@class cuhash.ChunksOptions: cuhash.LoadOptions
---@field rows? integer the max row count per chunk; by default, about 16 MB of rows

---What a file says about its points. `save` keeps what the format can hold.
---@class cuhash.Header
---@field field_order? string[] the fields' names, in file order
---@field crs? string the coordinate reference system, as WKT or as "EPSG:32633"
---@field scale? number|number[] of LAS: the resolution of each axis
---@field offset? number|number[] of LAS: the position that is stored as 0
---@field point_format? integer of LAS, from 0 to 10
---@field version? string of LAS, such as "1.4"
---@field las? string opaque: a LAS file's identifiers and variable-length records
---@field viewpoint? number[] of PCD: a translation, then a quaternion with w first
---@field width? integer of PCD; ignored unless width * height is the row count
---@field height? integer of PCD
---@field f32_columns? string[] f64 columns that an ASCII PLY or PCD file declares as f32
---@field color_fields? string[] the fields that hold red, green and blue under other names
---@field face_count? integer a mesh's polygons, before triangulation; absent if it has none

---@class cuhash.MeshOptions
---@field format? string an extension such as "obj", to override the path's own
---@field fields? boolean|"all"|(integer|string)[] the vertices' other columns, as for `load`
---@field dtype? cuhash.Dtype the vertices' type; by default that of `load`
---@field decimal? "."|"," the decimal separator of an OBJ file
---@field base? 0|1 the index of the first vertex; 1 by default
---@field device? cuhash.Device

---@class cuhash.SaveOptions
---@field fields? table<string, cuhash.Values>
---@field header? cuhash.Header
---@field format? string an extension such as "ply", to override the path's own
---@field faces? cuhash.Values F x 3 rows of the buffer, to write a PLY, OBJ or STL mesh
---@field base? 0|1 the index of the first row in `faces`; 1 by default

---@class cuhash.WriterOptions
---@field header? cuhash.Header
---@field row_count? integer the total that will be appended, if it is known
---@field format? string an extension such as "ply", to override the path's own
---@field device? cuhash.Device the device that converts types

---A file being written in chunks.
---@class cuhash.Writer
local Writer = {}

---A file being read in chunks. Calling it returns the next chunk, or nil after the last.
---@class cuhash.Chunks
---@overload fun(): cuhash.Buffer?, table<string, cuhash.Buffer>, cuhash.Header
local Chunks = {}

---Reads a .npy, .bpk, text, PLY, PCD, LAS, LAZ, .bin or mesh file. Returns nil and a message on failure.
---@param path string
---@param options? cuhash.LoadOptions
---@return cuhash.Buffer? values
---@return any fields_or_message with the option `fields`, a table of buffers by name
---@return cuhash.Header header with the option `fields`
function cuhash.load(path, options) end

---Reads a PLY, OBJ, STL, glTF or GLB mesh as triangles. Returns nil and a message on failure.
---@param path string
---@param options? cuhash.MeshOptions
---@return cuhash.Buffer? vertices N x 3, as `load` gives them
---@return any faces_or_message F x 3 rows of `vertices`
---@return table<string, cuhash.Buffer> fields with the option `fields`
---@return cuhash.Header header with the option `fields`
function cuhash.load_mesh(path, options) end

---Returns an iterator over the results of `load` in chunks of rows, for a file larger than memory.
---@param path string
---@param options? cuhash.ChunksOptions
---@return cuhash.Chunks
function cuhash.chunks(path, options) end

---Returns the fraction of the file's rows that has been read, from 0 to 1.
---@return number
function Chunks:progress() end

---Returns the file's total row count.
---@return integer
function Chunks:rows() end

---Returns whether the file names every column of the buffer.
---@return boolean
function Chunks:has_column_names() end

---Closes the file, as the end of a for loop does.
function Chunks:close() end

---Writes a .npy, .bpk, text, PLY, PCD, LAS, LAZ, OBJ or STL file. Returns nil and a message on failure.
---@param path string
---@param options? cuhash.SaveOptions
---@return true? saved
---@return string? message
function Buffer:save(path, options) end

---Opens a file to write in chunks, in any format of `save` but .bpk and .stl. Returns nil and a message on failure.
---@param path string
---@param options? cuhash.WriterOptions
---@return cuhash.Writer? writer
---@return string? message
function cuhash.create_writer(path, options) end

---Adds rows, with the first chunk's types and field names. A failure raises, and discards the file.
---@param points cuhash.Values
---@param options? {fields?: table<string, cuhash.Values>}
---@return cuhash.Writer self
function Writer:append(points, options) end

---Completes the file, replaces the destination and closes the writer. Returns nil and a message on failure.
---@return true? saved
---@return string? message
function Writer:finish() end

---Discards the file unless it is finished.
function Writer:close() end
