/* The command line. */
#include "commands.h"

#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "containers/hub.h"
#include "embedded_help.h"
#include "embedded_options.h"
#include "layouts/layouts.h"
#include "support/message.h"
#include "support/system.h"

static const struct {
    const char *name, *operands;
    int least, most;
    const char *flags; /* the letters below */
} commands[] = {
    [QUANTIZE] = {"quantize", "IN and OUT", 2, 2, "fSzbLlrcaksoiZBtnFRjPmM"},
    [DEQUANTIZE] = {"dequantize", "IN and OUT", 2, 2, "dxZBtnFRjPmM"},
    [REPACK] = {"repack", "IN and OUT", 2, 2, "laiZBtnFRjPmM"},
    [COMPARE] = {"compare", "two checkpoints", 2, 2, "ctjmM"},
    [INFO] = {"info", "one checkpoint or none", 0, 1, "jmM"},
};

static const struct option flags[] = {
    {"format", required_argument, NULL, 'f'},
    {"set", required_argument, NULL, 'S'},
    {"size", required_argument, NULL, 'z'},
    {"bits", required_argument, NULL, 'b'},
    {"like", required_argument, NULL, 'L'},
    {"layout", required_argument, NULL, 'l'},
    {"scale-rule", required_argument, NULL, 'r'},
    {"calibration", required_argument, NULL, 'c'},
    {"activations", required_argument, NULL, 'a'},
    {"kv-cache", required_argument, NULL, 'k'},
    {"skip", required_argument, NULL, 's'},
    {"only", required_argument, NULL, 'o'},
    {"include", required_argument, NULL, 'i'},
    {"family", required_argument, NULL, 'm'},
    {"models", required_argument, NULL, 'M'},
    {"dtype", required_argument, NULL, 'd'},
    {"extract", required_argument, NULL, 'x'},
    {"max-shard-size", required_argument, NULL, 'Z'},
    {"base-model", required_argument, NULL, 'B'},
    {"threads", required_argument, NULL, 't'},
    {"dry-run", no_argument, NULL, 'n'},
    {"force", no_argument, NULL, 'F'},
    {"resume", no_argument, NULL, 'R'},
    {"json", no_argument, NULL, 'j'},
    {"progress", no_argument, NULL, 'P'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

/* ---- Lists of names, each NULL past its last ---- */

typedef const char *Names(size_t index);

static const char *command_name(size_t i) {
    return i < COUNT_OF(commands) ? commands[i].name : helper_name(i - COUNT_OF(commands));
}
static const char *layout_name(size_t i) {
    return writable_layout(i) ? writable_layout(i)->name : NULL;
}
static const char *format_name(size_t i) {
    return mxcvt_format_name(i) ? mxcvt_format_name(i) : mxcvt_format_name(i - 1) ? Q8_0 : NULL;
}
static const char *cache_format(size_t i) { return i == 0 ? "fp8" : NULL; }
static const char *wide_type(size_t i) {
    return i < MXCVT_BF16 ? mxcvt_type_name((mxcvt_type)(i + 1)) : NULL;
}

static char *listed(Names *names) {
    Texts all = NULL;
    while (names(arrlenu(all)))
        append(&all, names(arrlenu(all)));
    return as_alternatives(all);
}

static size_t choose(const char *what, const char *value, Names *names) {
    for (size_t i = 0; names(i); i++) {
        if (equal_in_any_case(names(i), value))
            return i;
    }
    fail_usage("%s takes %s, not \"%s\"", what, listed(names), value);
}

static size_t parse_threads(const char *value) {
    char *end;
    const intmax_t count = strtoimax(value, &end, 10);
    if (*end || count < 1)
        fail_usage("--threads takes a whole number from 1 up, not \"%s\"", value);
    return (size_t)count;
}

/* Digits with at most one point, as 0 if there are none. `rest` gets what follows. */
static double parse_decimal(const char *value, const char **rest) {
    char *digits = start_of(value, strspn(value, "0123456789.")), *end;
    const double number = strtod(digits, &end);
    *rest = value + (end - digits);
    return number;
}

/* As the Hub and disks count: GB is 10^9, and GiB is 2^30. */
static uint64_t parse_size(const char *flag, const char *value) {
    const char *unit;
    const double number = parse_decimal(value, &unit);
    unit = in_lower_case(unit + strspn(unit, " "));
    const char *prefixes = "kmgt", *prefix = *unit ? strchr(prefixes, *unit) : NULL;
    const bool is_binary = prefix && equal(unit + 1, "ib");
    const double bytes =
        round(number * pow(is_binary ? 1024 : 1000, prefix ? (double)(prefix - prefixes + 1) : 0));
    unit += prefix ? 1 + is_binary : 0;
    if ((*unit && !equal(unit, "b")) || bytes < 1 || bytes > 1e18)
        fail_usage(
            "%s takes a size such as 20GB, 7.5GiB or 125MB, or a number of bytes, not \"%s\"", flag,
            value);
    return (uint64_t)bytes;
}

static double parse_bits(const char *value) {
    const char *rest;
    const double bits = parse_decimal(value, &rest);
    if (*rest || bits <= 0 || bits > 32)
        fail_usage("--bits takes the bits for each weight, such as 5.2, not \"%s\"", value);
    return bits;
}

static const char *parse_format(const char *flag, const char *value) {
    return format_name(choose(flag, value, format_name));
}

static Setting *parse_setting(const char *value) {
    const char *sign = strrchr(value, '=');
    if (!sign || sign == value)
        fail_usage("--set takes GLOB=FORMAT, such as '*.self_attn.*=fp8_channel', not \"%s\"",
                   value);
    return NEW(Setting, start_of(value, (size_t)(sign - value)), parse_format("--set", sign + 1));
}

static const char *parse_base_model(const char *value) {
    const char *name = hub_name(without_suffix(value, "/"));
    if (!name)
        fail_usage("--base-model takes a model's name on the Hub, as OWNER/NAME, not \"%s\"",
                   value);
    return name;
}

/* Only the options that shape the output, with the help's own words in place of paths. */
static void add_public_words(Texts *words, const struct option *flag, const char *value) {
    if (!flag->has_arg || strchr("tB", flag->val))
        return;
    append(words, text("--%s", flag->name));
    append(words, flag->val == 'L'   ? "REF"
                  : flag->val == 'c' ? "STATS"
                  : flag->val == 'M' ? "FILE"
                                     : value);
}

static void set_option(Options *o, int flag, const char *value) {
    switch (flag) {
    case 'f':
    case 'm':
    case 'M': break; /* of which the last counts */
    case 'S': append(&o->settings, parse_setting(value)); break;
    case 'z': o->size = parse_size("--size", value); break;
    case 'Z': o->max_shard_size = parse_size("--max-shard-size", value); break;
    case 'b': o->bits = parse_bits(value); break;
    case 'L': o->like = value; break;
    case 'l': o->layout = writable_layout(choose("--layout", value, layout_name)); break;
    case 'r':
        o->scale_rule = (mxcvt_scale_rule)choose("--scale-rule", value, scale_rule_name);
        break;
    case 'c': o->calibration = value; break;
    case 'a': o->activations = (Activations)choose("--activations", value, activations_name); break;
    case 'k': o->fp8_cache = choose("--kv-cache", value, cache_format) == 0; break;
    case 's': append(&o->skip, value); break;
    case 'o': append(&o->only, value); break;
    case 'i': append(&o->include, value); break;
    case 'd': o->dtype = (mxcvt_type)(choose("--dtype", value, wide_type) + 1); break;
    case 'x': append(&o->extract, value); break;
    case 'B': o->base_model = parse_base_model(value); break;
    case 't': o->threads = parse_threads(value); break;
    case 'n': o->dry_run = true; break;
    case 'F': o->force = true; break;
    case 'R': o->resume = true; break;
    case 'j': o->json = true; break;
    case 'P': o->progress = true; break;
    default: say("mxcvt %s", mxcvt_version()); exit(EXIT_SUCCESS);
    }
}

/* Abbreviations are refused, because a later flag could make them ambiguous. */
static void check_spelling(const char *typed, const struct option *flag) {
    if (strcspn(typed, "=") != strlen("--") + strlen(flag->name))
        fail_usage("unknown option %s; did you mean --%s?", typed, flag->name);
}

Options parse_options(int argc, char **argv) {
    Options options = {.threads = usable_cores(), .public_words = split_text("IN OUT", " ")};
    LIST(const struct option) given = NULL;
    const char *last[UCHAR_MAX] = {0};                            /* each flag's value */
    const bool starts_with_command = argc > 1 && *argv[1] != '-'; /* before getopt reorders them */
    for (int flag, index = -1; (flag = getopt_long(argc, argv, ":h", flags, &index)) != -1;
         index = -1) {
        if (flag == ':')
            fail_usage("%s needs a value", argv[optind - 1]);
        if (flag == '?')
            fail_usage("unknown option %s; see mxcvt --help",
                       optopt && strncmp(argv[optind - 1], "--", 2) != 0 ? text("-%c", optopt)
                                                                         : argv[optind - 1]);
        if (flag == 'h') {
            fputs(starts_with_command ? EMBEDDED_OPTIONS : EMBEDDED_HELP, stdout);
            exit(EXIT_SUCCESS);
        }
        if (index >= 0) {
            check_spelling(argv[optind - 1 - (optarg == argv[optind - 1])], &flags[index]);
            append(&given, &flags[index]);
            add_public_words(&options.public_words, &flags[index], optarg);
        }
        set_option(&options, flag, last[flag] = optarg);
    }
    if (last['f']) {
        const Setting *all = NEW(Setting, .format = parse_format("--format", last['f']));
        arrins(options.settings, 0, all);
    }
    if (optind == argc)
        fail_usage("name a command: %s; see mxcvt --help", listed(command_name));

    const size_t command = choose("the command line", argv[optind++], command_name);
    if (command >= COUNT_OF(commands))
        fail_usage("put %s before its options", command_name(command));
    options.command = (Command)command;
    const char *name = commands[options.command].name;
    arrins(options.public_words, 0, name);
    FOR_EACH (const struct option, flag, given) {
        if (!strchr(commands[options.command].flags, flag->val))
            fail_usage("%s does not take --%s", name, flag->name);
        if (options.like && strchr("fSzblaksoi", flag->val))
            fail_usage("--like takes the place of --%s", flag->name);
    }
    if (argc - optind < commands[options.command].least ||
        argc - optind > commands[options.command].most)
        fail_usage("%s takes %s; see mxcvt --help", name, commands[options.command].operands);
    for (int i = 0; optind + i < argc; i++) {
        options.paths[i] = argv[optind + i];
        if (!*options.paths[i])
            fail_usage("a path is empty");
    }
    if (last['z'] && last['b'])
        fail_usage("give --size or --bits, and not both");
    if ((last['z'] || last['b']) && !last['f'])
        fail_usage("%s needs --format, such as nvfp4, for the weights that do not get 8 bits",
                   last['z'] ? "--size" : "--bits");
    if (options.command == QUANTIZE && !options.settings && !options.like)
        fail_usage("quantize needs --format %s", listed(format_name));
    if (options.activations == ACTIVATIONS_STATIC && !options.calibration)
        fail_usage("--activations static needs quantize and --calibration STATS; mxcvt "
                   "calibrate collects those");
    if (options.fp8_cache && !options.calibration)
        fail_usage("--kv-cache fp8 needs --calibration STATS; mxcvt calibrate collects those");
    if (equal(options.calibration, "") || equal(last['M'], ""))
        fail_usage("a path is empty");
    if (options.command == REPACK && !options.layout)
        fail_usage("repack needs --layout %s", listed(layout_name));
    options.catalog = open_catalog(last['M'], last['m']);
    options.engines = read_engines(options.catalog);
    return options;
}
