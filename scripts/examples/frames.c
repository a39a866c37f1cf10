// A host that owns a world of voxels and some falling particles. Each frame, a sandboxed Lua script
// reads both without a copy and counts the particles that are inside a voxel.
#include <cuhash_lua.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

enum { SIDE = 16, PARTICLE_COUNT = 8, FRAME_COUNT = 4 };

static const char script[] =
    "local world, particles = ...\n"
    "return function() return world:query(cuhash.quantize(particles, 1)):count() end";

typedef struct game {
  int32_t ramp[SIDE * SIDE][3];
  float particles[PARTICLE_COUNT][3];
  cuhash_table *world;
} game;

static void initialize_game(game *self) {
  for (int i = 0; i < SIDE * SIDE; i++) {
    self->ramp[i][0] = i / SIDE;
    self->ramp[i][1] = i % SIDE;
    self->ramp[i][2] = i / SIDE / 4;
  }
  for (int i = 0; i < PARTICLE_COUNT; i++) {
    self->particles[i][0] = self->particles[i][1] = (float)i + 0.5F;
    self->particles[i][2] = 3.5F;
  }
}

// Runs in protected mode, since cuhash's Lua functions raise their errors.
static int run_frames(lua_State *L) {
  game *self = lua_touserdata(L, 1);
  cuhash_lua_options options = {.size = sizeof options,
                                .context = {.memory_limit = 64 << 20},
                                .no_files = true,
                                .no_pointers = true};
  cuhash_lua_configure(L, &options);
  luaL_requiref(L, LUA_STRLIBNAME, luaopen_string, 0);
  luaL_requiref(L, "cuhash", luaopen_cuhash, 1);

  cuhash_array ramp = {self->ramp, CUHASH_I32, CUHASH_CPU, 2, {SIDE * SIDE, 3}, NULL};
  cuhash_array particles = {self->particles, CUHASH_F32, CUHASH_CPU, 2, {PARTICLE_COUNT, 3}, NULL};
  cuhash_error error;
  if (cuhash_build(cuhash_lua_context(L, CUHASH_CPU), &ramp, false, &self->world, &error)) {
    return luaL_error(L, "%s", error.message);
  }
  if (luaL_loadstring(L, script) != LUA_OK) return lua_error(L);
  cuhash_lua_push_table(L, self->world);
  cuhash_lua_push_buffer(L, &particles, NULL, NULL);
  lua_call(L, 2, 1);

  for (int frame = 1; frame <= FRAME_COUNT; frame++) {
    for (int i = 0; i < PARTICLE_COUNT; i++) self->particles[i][2] -= 1;
    lua_pushvalue(L, -1);
    lua_call(L, 0, 1);
    printf("frame %d: %d particles inside\n", frame, (int)lua_tointeger(L, -1));
    lua_pop(L, 1);
  }
  return 0;
}

int main(void) {
  game self = {0};
  initialize_game(&self);
  lua_State *L = luaL_newstate();
  if (!L) return 1;
  lua_pushcfunction(L, run_frames);
  lua_pushlightuserdata(L, &self);
  int status = lua_pcall(L, 1, 0, 0);
  if (status != LUA_OK) fprintf(stderr, "%s\n", lua_tostring(L, -1));
  lua_close(L);
  cuhash_table_free(self.world);
  return status;
}
