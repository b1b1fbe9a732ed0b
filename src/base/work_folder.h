/* A folder that one process or thread at a time works in. What a killed process leaves there, the next one finds. */
#pragma once

#include "base/error.h"
#include "base/progress.h"

typedef struct {
    char *path;
    int lock;
} work_folder;

/* Makes the folder if need be, and waits until nobody else is in it, reporting `waiting` as the status meanwhile. */
burro_status work_folder_enter(const char *path, const char *waiting, progress_sink progress, work_folder *folder,
                               burro_error *err);

/* Removes each file, at any depth, unless `keep` returns true for its relative path. `keep` may be NULL. */
typedef bool work_folder_filter(const void *user, const char *name);
void work_folder_clear(const work_folder *folder, work_folder_filter *keep, const void *user);

/* Also removes the folder if it is empty. Does nothing after a failed entry. */
void work_folder_leave(work_folder *folder);
