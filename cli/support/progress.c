#include "progress.h"

#include <pthread.h>
#include <stdio.h>

#include "basics.h"
#include "system.h"
#include "terminal.h"

enum { BAR_WIDTH = 30, DRAWS_PER_SECOND = 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t advanced = PTHREAD_COND_INITIALIZER;
static struct {
    double total, done, started, drawn;
    double awaited;
    bool has_ended, in_lines;
    int told; /* the percent in the last line */
} bar;

void begin_progress(double total_bytes, bool always) {
    begin_status();
    bar.in_lines = always && !has_terminal();
    bar.total = total_bytes;
    bar.done = 0;
    bar.told = 0;
    bar.has_ended = false;
    bar.started = seconds_now();
}

static void draw(double now) {
    const double share = MIN(bar.done / bar.total, 1), rate = bar.done / (now - bar.started);
    const long left = (long)((1 - share) * bar.total / rate + 0.5);
    char cells[BAR_WIDTH + 1] = {0}, line[100];
    memset(cells, '#', (size_t)(share * BAR_WIDTH));
    snprintf(line, sizeof line, "[%-*s] %3.0f%%  %s/s  %ld:%02ld left", BAR_WIDTH, cells,
             100 * share, in_bytes(rate).text, left / 60, left % 60);
    draw_status(line);
    const int percent = (int)(100 * share);
    if (bar.in_lines && percent > bar.told) {
        snprintf(line, sizeof line, "%d%% done, %s/s, %ld:%02ld left", percent, in_bytes(rate).text,
                 left / 60, left % 60);
        print_note(line);
        bar.told = percent;
    }
    bar.drawn = now;
}

void advance_progress(double bytes) {
    pthread_mutex_lock(&lock);
    bar.done += bytes;
    if (bytes > 0 && (seconds_now() - bar.drawn) * (bar.in_lines ? 1 : DRAWS_PER_SECOND) >= 1)
        draw(seconds_now());
    if (bar.done >= bar.awaited)
        pthread_cond_signal(&advanced);
    pthread_mutex_unlock(&lock);
}

bool wait_for_progress(double bytes) {
    pthread_mutex_lock(&lock);
    bar.awaited = bytes;
    while (bar.done < bytes && !bar.has_ended)
        pthread_cond_wait(&advanced, &lock);
    const bool goes_on = !bar.has_ended;
    pthread_mutex_unlock(&lock);
    return goes_on;
}

void end_progress(void) {
    pthread_mutex_lock(&lock);
    bar.has_ended = true;
    bar.done = bar.total;
    if (bar.in_lines && bar.total > 0)
        draw(seconds_now());
    pthread_cond_signal(&advanced);
    pthread_mutex_unlock(&lock);
    end_status();
}
