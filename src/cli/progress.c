// The progress bar. A thread draws it, because commands spend most time in long native calls.
#include <pthread.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "src/cli/host.h"

enum {
  BAR_WIDTH = 24,
  SLIDER_WIDTH = 4,
  TICKS_PER_SECOND = 10,
  WIDTH_WITHOUT_LABEL = BAR_WIDTH + 18
};

static struct {
  pthread_mutex_t lock;
  bool has_thread, is_active, is_drawn;
  char label[256];
  double fraction;  // negative when unknown
  int tick_count;   // since the first update
} bar = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void draw_bar(void) {
  char cells[BAR_WIDTH + 1] = {0}, percent[8] = "    ";
  memset(cells, ' ', BAR_WIDTH);
  if (bar.fraction >= 0) {
    memset(cells, '=', (size_t)(bar.fraction * BAR_WIDTH));
    (void)snprintf(percent, sizeof percent, "%3.0f%%", 100 * bar.fraction);
  } else {
    int max_offset = BAR_WIDTH - SLIDER_WIDTH, step = bar.tick_count % (2 * max_offset);
    memset(cells + (step < max_offset ? step : 2 * max_offset - step), '=', SLIDER_WIDTH);
  }
  // A carriage return cannot overwrite a wrapped line, so the label is truncated to fit.
  int max_label_width = get_terminal_size(STDERR_FILENO).ws_col - WIDTH_WITHOUT_LABEL;
  if (max_label_width < 0) return;
  (void)fprintf(stderr, "\r[%s] %s %4d s  %.*s\033[K", cells, percent,
                bar.tick_count / TICKS_PER_SECOND, max_label_width, bar.label);
  bar.is_drawn = true;
}

static void *run_redraw_loop(void *) {
  const struct timespec tick_interval = {.tv_nsec = 1000000000 / TICKS_PER_SECOND};
  while (true) {
    nanosleep(&tick_interval, NULL);
    pthread_mutex_lock(&bar.lock);
    if (++bar.tick_count >= TICKS_PER_SECOND && bar.is_active) draw_bar();
    pthread_mutex_unlock(&bar.lock);
  }
  return NULL;
}

int host_set_progress(lua_State *L) {
  const char *label = luaL_optstring(L, 1, NULL);
  double fraction = luaL_optnumber(L, 2, -1);
  if (!isatty(STDERR_FILENO)) return 0;
  pthread_mutex_lock(&bar.lock);
  bar.is_active = label != NULL;
  bar.fraction = fraction > 1 ? 1 : fraction;
  if (label) (void)snprintf(bar.label, sizeof bar.label, "%s", label);
  if (!label && bar.is_drawn) {
    (void)fputs("\r\033[K", stderr);
    bar.is_drawn = false;
  }
  pthread_t thread;
  if (label && !bar.has_thread && pthread_create(&thread, NULL, run_redraw_loop, NULL) == 0) {
    pthread_detach(thread);
    bar.has_thread = true;
  }
  pthread_mutex_unlock(&bar.lock);
  return 0;
}
