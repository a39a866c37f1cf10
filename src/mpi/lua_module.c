// The Lua module "cuhash.mpi": initialises MPI, and passes a transport to the module "cuhash",
// which implements the functions.
#include <lauxlib.h>
#include <stdlib.h>

#include "cuhash_mpi.h"
#include "src/lua/transport.h"

// MPI cannot be initialised twice, so it outlives the Lua state.
static void finalize_mpi(int, void *argument) {
  chl_transport *self = argument;
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (!is_finalized) {
    if (self->leave) self->leave(&self->transport);
    MPI_Finalize();
  }
  free(self);
}

// Returns the argument of finalize_mpi, or NULL if MPI was initialised already.
static chl_transport *initialize_mpi(lua_State *L) {
  int is_initialized = 0, thread_level = 0;
  MPI_Initialized(&is_initialized);
  if (is_initialized) return nullptr;
  if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_level) != MPI_SUCCESS) {
    luaL_error(L, "MPI_Init_thread failed");
  }
  chl_transport *exit_state = calloc(1, sizeof *exit_state);
  if (!exit_state || on_exit(finalize_mpi, exit_state) != 0) {
    free(exit_state);
    exit_state = nullptr;
    luaL_error(L, "out of memory: cannot register MPI_Finalize");
  }
  return exit_state;
}

static void require_module(lua_State *L, const char *name) {
  lua_getglobal(L, "require");
  lua_pushstring(L, name);
  lua_call(L, 1, 1);
}

CUHASH_API int luaopen_cuhash_mpi(lua_State *L) {
  require_module(L, "cuhash");
  require_module(L, "cuhash.internal");
  lua_getfield(L, -1, "open_sharded");
  chl_transport *self = lua_newuserdatauv(L, sizeof *self, 0);
  *self = (chl_transport){};
  luaL_newmetatable(L, CHL_TRANSPORT_NAME);
  lua_setmetatable(L, -2);
  chl_transport *exit_state = initialize_mpi(L);
  cuhash_error error;
  if (cuhash_mpi_init_transport(MPI_COMM_WORLD, &self->transport, &error) != CUHASH_OK) {
    return luaL_error(L, "%s", error.message);
  }
  lua_call(L, 1, 1);
  if (exit_state) *exit_state = *self;
  return 1;
}
