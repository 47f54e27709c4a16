/* Which layout a checkpoint is in. Only its config and markers can tell: ModelOpt and ComfyUI use
 * the same names and shapes, with opposite nibble order. */
#ifndef CLI_MARKERS_H
#define CLI_MARKERS_H

#include "checkpoint.h"

#define OWN_METADATA_KEY "mxcvt"
#define COMFY_METADATA_KEY "_quantization_metadata"

typedef struct Markers {
    Layout layout;
    List schemes;  /* those that its weights may be in */
    Json *weights; /* if it describes each: name -> {"format", and perhaps "shape", "dtype"} */
} Markers;

Markers read_markers(const Checkpoint *checkpoint);

#endif
