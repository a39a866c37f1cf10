// Declarations shared by the Lua module's sources, which call only the public C interface.
//
// Any Lua call may raise, and any that allocates may run a finaliser that closes a handle. A
// resource is therefore stored in a handle that already exists, and C functions receive pointers to
// the handle's own fields: closing zeroes them, and the library rejects a zeroed argument.
#ifndef CUHASH_SRC_LUA_BINDING_H
#define CUHASH_SRC_LUA_BINDING_H

#include <errno.h>
#include <lauxlib.h>

#include "cuhash_lua.h"

// ---- Registration

enum { CHL_VARIADIC = -1 };

// An array of entries is terminated by a NULL `name`.
typedef struct chl_entry {
  const char *name;
  lua_CFunction function;
  int max_argument_count;  // including `self`. Lua passes metamethods extra ones: CHL_VARIADIC
} chl_entry;

// Pushes a closure that raises for extra arguments, and otherwise runs `entry->function` with the
// `upvalue_count` values, at most 2, that it pops. `entry` must be static.
void chl_push_function(lua_State *L, const chl_entry *entry, int upvalue_count);

// Adds the functions to the table on top of the stack.
void chl_set_functions(lua_State *L, const chl_entry *entries);

// Raises if a value other than nil lies above `max_index`. `name` is the called function's.
void chl_check_argument_count(lua_State *L, const char *name, int max_index);

// Raises unless the argument at `state_index` is nil, as a generic for passes it. The control value
// that follows is ignored.
void chl_check_iterator_arguments(lua_State *L, const char *name, int state_index);

// ---- Handles

typedef struct chl_class {
  const char *name;              // such as "cuhash.buffer"
  size_t size;                   // of the payload
  void (*close)(void *payload);  // must accept a zeroed payload
  const chl_entry *methods;      // names that start with "__" go in the metatable
} chl_class;

// Creates the metatable, with close, __close, __gc and __tostring. Lua extensions access it as
// classes[name]. A later call for the same class only adds `extra_methods`.
void chl_define_class(lua_State *L, const chl_class *class, const chl_entry *extra_methods);

// Pushes an open handle with two user values, and returns its zeroed payload.
void *chl_new_handle(lua_State *L, const chl_class *class);

// As chl_new_handle, for a handle that is about to hold file descriptors.
void *chl_new_file_handle(lua_State *L, const chl_class *class);

// Return the payload of an open handle, and raise for a closed one. For a value of another type,
// chl_check_handle raises and chl_test_handle returns NULL.
void *chl_check_handle(lua_State *L, int index, const chl_class *class);
void *chl_test_handle(lua_State *L, int index, const chl_class *class);

// As chl_check_handle, without the type check: the value at `index` must be a handle.
void *chl_check_open_handle(lua_State *L, int index);

void chl_close_handle(lua_State *L, int index);
void chl_close_tracked_handles(lua_State *L);

// ---- The module's state

enum { CHL_MAX_DEVICES = 65, CHL_MIN_GARBAGE_BYTES = 32 << 20 };

typedef struct chl_state {
  cuhash_lua_options options;
  cuhash_context *contexts[CHL_MAX_DEVICES];  // indexed by device, created on first use
  int context_slot_count;                     // 1 + the max device with a context
  int device;                                 // the default, or -1 until it is needed
  size_t collection_threshold;                // native bytes that trigger a collection
  size_t open_file_count;                     // handles that hold descriptors
  size_t retained_file_count;  // the min of open_file_count since the last collection
  bool is_closed;
} chl_state;

chl_state *chl_get_state(lua_State *L);
void chl_open_state(lua_State *L);
int chl_get_default_device(lua_State *L);

// Runs a full collection and returns true if the first attempt ran out of memory or, according to
// `errno`, of file descriptors. Otherwise collects only if native memory exceeds
// `collection_threshold`.
bool chl_should_retry(lua_State *L, cuhash_status status, bool is_first_attempt);

// Advances the collector for native memory that cuhash_memory_used does not count.
void chl_report_allocation(lua_State *L, size_t bytes);

// Collects if unreachable handles could hold a significant fraction of the free file descriptors.
void chl_collect_unreachable_files(lua_State *L);

// Replaces the string on top of the stack with one that cannot control a terminal: C0 controls, DEL
// and invalid UTF-8 become \xNN, and C1 controls \u{NN}. Escaping twice changes nothing.
void chl_escape_text(lua_State *L);

// Raises the formatted message, escaped.
__attribute__((noreturn)) void chl_raise_error(lua_State *L, const char *format, ...);

// Pushes nil and the message for CUHASH_IO or CUHASH_BAD_FILE, and raises for any other status.
int chl_push_file_error(lua_State *L, const cuhash_error *error);

// Evaluates `expression`, which passes `&error`, and once more after a collection if memory or
// descriptors ran out.
#define CHL_CALL_WITH_RETRY(L, status, expression)                                                 \
  for (bool first = true; errno = 0, (status) = (expression), chl_should_retry(L, status, first);) \
  first = false

// Raises if `expression` fails.
#define CHL_CALL(L, expression)                                       \
  do {                                                                \
    cuhash_error error;                                               \
    cuhash_status status;                                             \
    CHL_CALL_WITH_RETRY(L, status, expression);                       \
    if (status != CUHASH_OK) chl_raise_error(L, "%s", error.message); \
  } while (0)

// As CHL_CALL, but a file error returns nil and a message from the calling function.
#define CHL_FILE_CALL(L, expression)                                \
  do {                                                              \
    cuhash_error error;                                             \
    cuhash_status status;                                           \
    CHL_CALL_WITH_RETRY(L, status, expression);                     \
    if (status != CUHASH_OK) return chl_push_file_error(L, &error); \
  } while (0)

// ---- Arguments. `name` is the parameter's name in error messages.

// Ends a message about an unexpected argument.
#define CHL_EXTRA_RESULT_HINT "; to keep only the first result of a call, put it in parentheses"

// Pushes and returns a description for an error message: the value of a number or a short string,
// otherwise its type.
const char *chl_describe_value(lua_State *L, int index);

int64_t chl_check_integer(lua_State *L, int index, const char *name, int64_t min, int64_t max);
double chl_check_number(lua_State *L, int index, const char *name);
cuhash_text chl_check_text(lua_State *L, int index, const char *name);
const char *chl_check_string(lua_State *L, int index, const char *name);  // with no zero byte
int chl_check_choice(lua_State *L, int index, const char *name, const char *const choices[]);
int chl_check_device(lua_State *L, int index);
int64_t chl_check_list_length(lua_State *L, int index, const char *name);

// Raises if the table has a string key other than table.pack's `n`: an option in the wrong table.
void chl_check_list_keys(lua_State *L, int index, const char *name);

void chl_check_function(lua_State *L, int index, const char *name);

// Raise if the host set `no_files` or `no_pointers`, respectively.
const char *chl_check_path(lua_State *L, int index);
void chl_require_pointers(lua_State *L);

// Requires nil, or a table whose keys are all in the space-separated `keys`. Sets the stack top to
// `index`.
void chl_check_options(lua_State *L, int index, const char *keys);

// Pushes the option and returns its index, or pushes nothing and returns 0 if it is absent.
int chl_push_option(lua_State *L, int options, const char *key);

// An absent option yields 0, NULL or false. A string value stays on the stack.
int64_t chl_get_integer_option(lua_State *L, int options, const char *key, int64_t min,
                               int64_t max);
const char *chl_get_string_option(lua_State *L, int options, const char *key);
bool chl_get_boolean_option(lua_State *L, int options, const char *key);

int chl_get_base_option(lua_State *L, int options);
size_t chl_get_memory_option(lua_State *L, int options);
cuhash_dtype chl_get_dtype_option(lua_State *L, int options, cuhash_dtype default_dtype);
cuhash_dtype chl_check_dtype(lua_State *L, int index);

// Returns the context of the option `device`, defaulting to that of the operand at stack index
// `operand`, or of the default device if `operand` is 0.
cuhash_context *chl_get_context_option(lua_State *L, int options, int operand);

// Implements a Lua function `(coords [, {device}])` that returns one buffer.
typedef cuhash_status chl_coords_function(cuhash_context *, const cuhash_array *, cuhash_array *,
                                          cuhash_error *);
int chl_call_on_coords(lua_State *L, chl_coords_function *function);

// Sets rank and shape from a size or a list of sizes.
void chl_check_shape(lua_State *L, int index, cuhash_array *array);

// Reads one key from the list at `first_index`, or from all arguments starting there. Returns the
// dimension count.
int chl_check_key(lua_State *L, int first_index, int32_t key[CUHASH_MAX_DIMS]);

// ---- Results. Each sets a field of the table on top of the stack.

#define CHL_SETTER(name, type, push)                                   \
  static inline void name(lua_State *L, const char *key, type value) { \
    push(L, value);                                                    \
    lua_setfield(L, -2, key);                                          \
  }
CHL_SETTER(chl_set_integer, int64_t, lua_pushinteger)
CHL_SETTER(chl_set_number, double, lua_pushnumber)
CHL_SETTER(chl_set_boolean, bool, lua_pushboolean)
CHL_SETTER(chl_set_string, const char *, lua_pushstring)
#undef CHL_SETTER

void chl_set_numbers(lua_State *L, const char *key, const double *values, int count);

// ---- Buffers

typedef struct chl_buffer {
  cuhash_array array;
  bool is_list;           // converted from a Lua value, so it does not select a device
  bool is_shared;         // the host may write to it, so reads are not cached
  bool is_copy_on_write;  // a pack shares the memory, so a write must copy it first
  // The rows of a GPU buffer that user value 1 caches in host memory.
  int64_t first_cached_row, cached_row_count;
} chl_buffer;

extern const chl_class chl_buffer_class, chl_table_class;

static inline bool chl_is_float(cuhash_dtype dtype) {
  return dtype >= CUHASH_F16 && dtype <= CUHASH_F64;
}

// Pushes a buffer and returns its zeroed array, for a C function to fill.
cuhash_array *chl_new_array(lua_State *L);

// Accepts a buffer, or a list, number or boolean, which it replaces on the stack with a host
// buffer.
const cuhash_array *chl_check_array(lua_State *L, int index, const char *name);

// As chl_check_array, but converts a Lua value to `dtype`. For u64, an integer is read as a bit
// pattern.
const cuhash_array *chl_check_typed_array(lua_State *L, int index, const char *name,
                                          cuhash_dtype dtype);

// Returns the context for an operation whose first operand is at `index`, after chl_check_array.
cuhash_context *chl_get_operand_context(lua_State *L, int index);

// chl_push_output pushes the buffer of the option `out`, or a new one. chl_get_output returns the
// array of the buffer on top of the stack; call it inside CHL_CALL, so that a retry cannot fill a
// closed buffer.
void chl_push_output(lua_State *L, int options);
cuhash_array *chl_get_output(lua_State *L);

// Pushes an element, or nested lists of them, from host memory.
void chl_push_elements(lua_State *L, const cuhash_array *array);

// Pushes the sizes of the axes, as a list.
void chl_push_shape(lua_State *L, cuhash_array array);

// ---- Kernels

#define CHL_KERNEL_OPTIONS "kernel dilation stride transpose offsets"

typedef struct chl_kernel_storage {
  cuhash_kernel kernel;
  int32_t size[CUHASH_MAX_DIMS], dilation[CUHASH_MAX_DIMS], stride[CUHASH_MAX_DIMS];
} chl_kernel_storage;

// Reads CHL_KERNEL_OPTIONS. The values that the kernel points to stay on the stack.
void chl_read_kernel_options(lua_State *L, int options, chl_kernel_storage *storage);

// Pushes the offsets, as a host buffer, for a table of `dims` axes that has mapped `coords`.
void chl_push_offsets(lua_State *L, const cuhash_kernel *kernel, const cuhash_array *coords,
                      int dims, bool batched);

// ---- Each adds its functions to the module, which is on top of the stack.

void chl_open_devices(lua_State *L);
void chl_open_buffers(lua_State *L);
void chl_open_buffer_operations(lua_State *L);
void chl_open_tables(lua_State *L);
void chl_open_maps(lua_State *L);
void chl_open_voxels(lua_State *L);
void chl_open_search(lua_State *L);
void chl_open_meshes(lua_State *L);
void chl_open_load(lua_State *L);
void chl_open_save(lua_State *L);
void chl_open_pictures(lua_State *L);
void chl_open_packs(lua_State *L);
void chl_open_pool(lua_State *L);
void chl_open_bins(lua_State *L);
void chl_open_tiled(lua_State *L);
void chl_open_rays(lua_State *L);

// Pushes the module "cuhash.internal": the C functions that only the embedded Lua uses.
int chl_open_internal(lua_State *L);

// Takes a chl_transport, and pushes the functions of the module "cuhash.mpi" over it.
int chl_open_sharded(lua_State *L);

// Pushes the table of metatables by class name.
void chl_push_classes(lua_State *L);

// The files of lua/, sorted by name and terminated by a NULL `name`.
typedef struct chl_source {
  const char *name, *text;
  size_t size;
} chl_source;

extern const chl_source chl_sources[];

#endif
