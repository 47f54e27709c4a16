/* A checkpoint's model: its config, and its rows of the table of families. */
#ifndef CLI_MODEL_H
#define CLI_MODEL_H

#include "containers/folder.h"
#include "faults.h"

typedef struct Model {
    const Json *config;        /* or NULL */
    const Json *gguf_settings; /* a GGUF file's, or NULL */
    const char *type;          /* or NULL */
    const Dtype *dtype;        /* the config's, or NULL */
    bool is_known;             /* the table has its family */
    bool has_blocks;           /* without repeated blocks, it is only a set of matrices */
    bool ties_head;
    bool is_mlx_own; /* MLX saved it, and may have renamed, transposed or shifted its tensors */
    Family family;   /* every_family and its own rows, merged */
    List faults;     /* of Fault: its family's */
} Model;

Model describe_model(const Files *files);

/* A setting of the language model, which a multimodal config nests. */
Json *model_setting(const Json *config, const char *key);

void set_config_dtype(Json *config, mxcvt_type type);

#endif
