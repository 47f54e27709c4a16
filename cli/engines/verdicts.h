/* Which engines load a finished output and with what command, and why the others do not. */
#pragma once

#include "rules.h"

typedef struct Verdict {
    const char *key;
    const EngineInfo *engine;
    bool is_claimed;    /* the engine is known to have this very model */
    const Limit *limit; /* that keeps it from loading the output, or NULL */
    const char *reason; /* that limit's, filled in */
    Texts arguments, remarks;
} Verdict;

typedef LIST(const Verdict) Verdicts;

Verdicts find_verdicts(const Rules *rules);
/* Those that no limit keeps from loading the output. */
Bits loading_engines(const Rules *rules);

/* Whether the engine may give wrong results, and report no error. */
static inline bool misloads(const Verdict *verdict) {
    return verdict->limit && verdict->limit->silent;
}

/* A new string, for a shell or for Python. */
char *loading_command(const Verdict *verdict, const char *path);
/* A new string: that command, with any remarks as a comment. */
char *with_remarks(const Verdict *verdict, const char *command);
