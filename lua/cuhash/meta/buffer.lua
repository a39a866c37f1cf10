---@meta _

---@class cuhash
local cuhash = {}

---@alias cuhash.Integer "i8"|"i16"|"i32"|"i64"|"u8"|"u16"|"u32"|"u64"
---@alias cuhash.Dtype cuhash.Integer|"f16"|"bf16"|"f32"|"f64"|"bool"
---@alias cuhash.Shape integer|integer[]
---@alias cuhash.Values cuhash.Buffer|table a buffer, or lists of numbers
---@alias cuhash.Operand cuhash.Values|number|boolean

---A typed, contiguous array on one device. `b[i]` is a number, or a list for a row.
---@class cuhash.Buffer
---@field [integer] any
---@operator len: integer
---@operator add(cuhash.Operand): cuhash.Buffer
---@operator sub(cuhash.Operand): cuhash.Buffer
---@operator mul(cuhash.Operand): cuhash.Buffer
---@operator div(cuhash.Operand): cuhash.Buffer
---@operator idiv(cuhash.Operand): cuhash.Buffer
---@operator mod(cuhash.Operand): cuhash.Buffer
---@operator band(cuhash.Operand): cuhash.Buffer
---@operator bor(cuhash.Operand): cuhash.Buffer
---@operator bnot: cuhash.Buffer
---@operator unm: cuhash.Buffer
local Buffer = {}

---Creates a buffer from nested lists, or from a string of raw little-endian bytes.
---@param values cuhash.Operand|string
---@param options? {dtype?: cuhash.Dtype, shape?: cuhash.Shape, device?: cuhash.Device}
---@return cuhash.Buffer
function cuhash.buffer(values, options) end

---Creates a buffer of zeros, i32 by default.
---@param shape cuhash.Shape
---@param options? {dtype?: cuhash.Dtype, device?: cuhash.Device}
---@return cuhash.Buffer
function cuhash.zeros(shape, options) end

---Creates a buffer of the integers 1 to `count`, i32 by default. With `base = 0` they start at 0.
---@param count integer
---@param options? {dtype?: cuhash.Dtype, device?: cuhash.Device, base?: integer}
---@return cuhash.Buffer
function cuhash.arange(count, options) end

---@class cuhash.RandomOptions
---@field shape cuhash.Shape
---@field low number
---@field high number
---@field seed integer
---@field dtype? cuhash.Dtype
---@field device? cuhash.Device

---Generates uniform values in [low, high), i32 by default, identical on every device.
---@param options cuhash.RandomOptions
---@return cuhash.Buffer
function cuhash.random(options) end

---Wraps host program memory without a copy, and keeps `owner` alive. `device` defaults to "cpu".
---@param pointer lightuserdata
---@param options {dtype: cuhash.Dtype, shape: cuhash.Shape, device?: cuhash.Device, owner?: any}
---@return cuhash.Buffer
function cuhash.wrap(pointer, options) end

---Concatenates rows, or columns with `axis = 2`.
---@param list cuhash.Values[]
---@param options? {axis?: integer}
---@return cuhash.Buffer
function cuhash.concat(list, options) end

---Selects `if_true` where `mask` is nonzero, and `if_false` elsewhere. They broadcast as in `+`.
---@param mask cuhash.Operand
---@param if_true cuhash.Operand
---@param if_false cuhash.Operand
---@return cuhash.Buffer
function cuhash.where(mask, if_true, if_false) end

---Converts `coords` to an N x D buffer of i32.
---@param coords cuhash.Values
---@param options? {device?: cuhash.Device}
---@return cuhash.Buffer
function cuhash.coords(coords, options) end

---Returns the size of each axis.
---@return integer[]
function Buffer:shape() end

---Returns the element type.
---@return cuhash.Dtype
function Buffer:dtype() end

---Returns the device that stores the buffer.
---@return cuhash.Device
function Buffer:device() end

---Returns the elements as nested lists.
---@return any
function Buffer:totable() end

---Returns the elements as raw little-endian bytes.
---@return string
function Buffer:bytes() end

---Returns the address of the elements, for a host program.
---@return lightuserdata
function Buffer:pointer() end

---Returns a copy on `device`.
---@param device cuhash.Device
---@return cuhash.Buffer
function Buffer:to(device) end

---Returns a copy as `dtype`. An integer type raises on a fractional or out-of-range value.
---@param dtype cuhash.Dtype
---@return cuhash.Buffer
function Buffer:astype(dtype) end

---Returns a copy with `shape`, which must have the same element count.
---@param shape cuhash.Shape
---@return cuhash.Buffer
function Buffer:reshape(shape) end

---Returns rows `i` to `j`, which are interpreted as in string.sub.
---@param i integer
---@param j? integer
---@return cuhash.Buffer
function Buffer:slice(i, j) end

---Returns the selected `columns`, which are 1-based.
---@param columns integer[]
---@return cuhash.Buffer
function Buffer:columns(columns) end

---Returns the rows that `rows` selects, with `fill` (default 0) for a miss.
---@param rows cuhash.Values
---@param options? {fill?: number|boolean, base?: integer}
---@return cuhash.Buffer
function Buffer:gather(rows, options) end

---Returns the rows where `mask` is nonzero.
---@param mask cuhash.Values
---@return cuhash.Buffer
function Buffer:filter(mask) end

---Returns a mask of the elements that are equal to `other`.
---@param other cuhash.Operand
---@return cuhash.Buffer
function Buffer:eq(other) end

---Returns a mask of the elements that are not equal to `other`.
---@param other cuhash.Operand
---@return cuhash.Buffer
function Buffer:ne(other) end

---Returns a mask of the elements that are less than `other`.
---@param other cuhash.Operand
---@return cuhash.Buffer
function Buffer:lt(other) end

---Returns a mask of the elements that are at most `other`.
---@param other cuhash.Operand
---@return cuhash.Buffer
function Buffer:le(other) end

---Returns a mask of the elements that are greater than `other`.
---@param other cuhash.Operand
---@return cuhash.Buffer
function Buffer:gt(other) end

---Returns a mask of the elements that are at least `other`.
---@param other cuhash.Operand
---@return cuhash.Buffer
function Buffer:ge(other) end

---Returns the absolute values. Integer overflow raises.
---@return cuhash.Buffer
function Buffer:abs() end

---Returns the square roots: f32 for f32, and otherwise f64.
---@return cuhash.Buffer
function Buffer:sqrt() end

---Multiplies N x C by C x E, or with `transpose_left` N x C transposed by N x E. C and E are at most 64.
---@param right cuhash.Values
---@param options? {transpose_left?: boolean}
---@return cuhash.Buffer
function Buffer:matmul(right, options) end

---Returns the rows in ascending order of value. The sort is stable, with NaN last.
---@param options? {base?: integer}
---@return cuhash.Buffer
function Buffer:argsort(options) end

---Returns the count of nonzero elements.
---@return integer
function Buffer:count() end

---Returns the sum of all elements, or a buffer of column sums (`axis = 1`) or row sums (`axis = 2`).
---@param options? {axis?: integer}
---@return number|cuhash.Buffer
---@overload fun(self: cuhash.Buffer): number
---@overload fun(self: cuhash.Buffer, options: {axis: integer}): cuhash.Buffer
function Buffer:sum(options) end

---Returns each column's min and max, ignoring NaN. Both lists are empty if there are no rows.
---@return number[] min
---@return number[] max
function Buffer:bounds() end

---Tests whether the shapes and values are equal, regardless of dtype. NaN equals NaN here.
---@param other cuhash.Operand
---@return boolean
function Buffer:equals(other) end

---Frees the memory now.
function Buffer:close() end
