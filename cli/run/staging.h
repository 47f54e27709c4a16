/* Keeps an unfinished output apart, so that it never looks like a checkpoint.
 *
 * Files are written into a staging folder under numbers, and take their names only when all are on
 * the disk. The folder also holds a fingerprint of the plan, which tells --resume
 * whether the files there can be kept, and a stamp of each, which tells that it is as it was left.
 * A process has one such folder. */
#pragma once

#include "destination.h"

void open_staging(const Destination *where);

/* Whether file `number` is finished and untouched, by this run or one that it resumes. */
bool is_staged(size_t number);

/* Files are written one at a time, between these two. `name` is for messages. */
File begin_staged(const char *name);
void end_staged(const File *file, size_t number);

/* Gives the files these names, in order, and removes the staging folder. */
void publish(Texts names);
