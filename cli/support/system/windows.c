/* Windows, through its wide calls: the narrow ones know one code page and 260 characters. */
#include <fcntl.h>
#include <inttypes.h>
#include <io.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>
#include <wctype.h>
#include <windows.h>

#include "support/basics.h"
#include "support/system.h"

enum { LONGEST_PATH = 1 << 15, SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

static char *to_utf8(const wchar_t *wide) {
    const int size = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *string = allocate((size_t)size);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, string, size, NULL, NULL);
    return string;
}

static wchar_t *to_wide(const char *string) {
    const int count = MultiByteToWideChar(CP_UTF8, 0, string, -1, NULL, 0);
    wchar_t *wide = allocate((size_t)count * sizeof *wide);
    MultiByteToWideChar(CP_UTF8, 0, string, -1, wide, count);
    return wide;
}

const char *system_error(void) {
    const DWORD error = GetLastError();
    wchar_t message[512];
    DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                                      FORMAT_MESSAGE_MAX_WIDTH_MASK,
                                  NULL, error, 0, message, COUNT_OF(message), NULL);
    while (length > 0 && wcschr(L". \r\n", message[length - 1]))
        message[--length] = 0;
    return length > 0 ? to_utf8(message) : text("error %lu", error);
}

/* ---- The process ---- */

/* The console outlives the process, and so would its settings. */
static UINT first_code_page;
static DWORD first_mode;
static bool can_draw;

static void restore_console(void) {
    SetConsoleOutputCP(first_code_page);
    if (can_draw)
        SetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), first_mode);
}

static void flush_and_restore(void) {
    fflush(stdout);
    restore_console();
}

char **start_process(int *argc, char **argv) {
    HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
    first_code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    can_draw = GetConsoleMode(errors, &first_mode) &&
               SetConsoleMode(errors, first_mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    atexit(flush_and_restore);
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ); /* or a console would get each byte alone */

    /* main()'s are in the code page, and the C library may have expanded their globs. */
    wchar_t **words = CommandLineToArgvW(GetCommandLineW(), argc);
    argv = allocate(((size_t)*argc + 1) * sizeof *argv);
    for (int i = 0; i < *argc; i++)
        argv[i] = to_utf8(words[i]);
    return argv;
}

void end_process(int status) {
    restore_console();
    /* ExitProcess() would unload libraries whose locks other threads may hold. */
    TerminateProcess(GetCurrentProcess(), status < 0 ? STATUS_CONTROL_C_EXIT : (UINT)status);
    abort();
}

void catch_signals(void (*handler)(int number)) {
    signal(SIGINT, handler);
    signal(SIGBREAK, handler);
}

static const wchar_t *after_word(const wchar_t *line) {
    for (bool is_quoted = false; *line && (is_quoted || !iswblank(*line)); line++)
        is_quoted ^= *line == L'"';
    return line + wcsspn(line, L" \t");
}

/* A program gets one line, and not words. So the rest of this one's is passed on as it was typed.
 */
void hand_over_to(const char *program, char **arguments) {
    (void)arguments;
    wchar_t *path = allocate(LONGEST_PATH * sizeof *path);
    GetModuleFileNameW(NULL, path, LONGEST_PATH);
    const wchar_t *others = _wgetenv(L"PATH");
    /* Left to itself, the search would try the current folder too. */
    const char *folders = text("%s\\..;%s", to_utf8(path), others ? to_utf8(others) : "");
    wchar_t *line =
        to_wide(text("%s %s", program, to_utf8(after_word(after_word(GetCommandLineW())))));
    PROCESS_INFORMATION child;
    if (!SearchPathW(to_wide(folders), to_wide(program), L".exe", LONGEST_PATH, path, NULL) ||
        !CreateProcessW(path, line, NULL, NULL, TRUE, 0, NULL, NULL,
                        &(STARTUPINFOW){.cb = sizeof(STARTUPINFOW)}, &child))
        return;
    SetConsoleCtrlHandler(NULL, TRUE); /* Ctrl-C is for the child to act on */
    DWORD status = EXIT_FAILURE;
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &status);
    exit((int)status);
}

size_t usable_cores(void) {
    DWORD_PTR ours = 0, all;
    GetProcessAffinityMask(GetCurrentProcess(), &ours, &all);
    return ours ? (size_t)__builtin_popcountll(ours)
                : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

double seconds_now(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (double)ticks.QuadPart / (double)per_second.QuadPart;
}

/* ---- Globs. Windows' own have no brackets and ignore case, so they would pick other weights. */

/* Steps over a character that may be escaped. */
static int take_byte(const char **glob) {
    *glob += **glob == '\\';
    return **glob ? (unsigned char)*(*glob)++ : -1;
}

/* Steps over one member of a bracket: a class, a range or a character. */
static bool take_member(const char **glob, int c) {
    char name[8];
    int length = 0;
    if (sscanf(*glob, "[:%7[a-z]:]%n", name, &length) == 1 && length > 0) {
        *glob += length;
        return c < 0x80 && iswctype((wint_t)c, wctype(name));
    }
    const int low = take_byte(glob);
    if (**glob != '-' || !(*glob)[1] || (*glob)[1] == ']')
        return c == low;
    ++*glob;
    return (c <= take_byte(glob)) & (c >= low);
}

/* What follows the glob's first item, if that matches. A bracket that never closes is plain. */
static const char *after_match(const char *glob, int c) {
    if (*glob == '?')
        return glob + 1;
    if (*glob == '[') {
        const bool negated = glob[1] == '!' || glob[1] == '^';
        const char *first = glob + 1 + negated, *at = first;
        bool found = false;
        while (*at && (*at != ']' || at == first))
            found |= take_member(&at, c);
        if (*at)
            return found != negated ? at + 1 : NULL;
    }
    return take_byte(&glob) == c ? glob : NULL;
}

bool matches_glob(const char *string, const char *glob) {
    for (const char *after_star = NULL, *retry = NULL; *string;) {
        if (*glob == '*') {
            after_star = ++glob;
            retry = string;
        } else if (!(glob = after_match(glob, (unsigned char)*string++))) {
            if (!after_star)
                return false;
            glob = after_star;
            string = ++retry;
        }
    }
    return !glob[strspn(glob, "*")];
}

/* ---- Other text ---- */

/* For PowerShell, where a curly quote closes a string too. */
const char *for_a_shell(const char *path) {
    if (!path[strspn(path, LETTERS_AND_DIGITS "_-+./\\:")])
        return path;
    wchar_t *quoted = allocate((2 * strlen(path) + 1) * sizeof *quoted), *end = quoted;
    for (const wchar_t *c = to_wide(path); *c; *end++ = *c++) {
        if (wcschr(L"'\u2018\u2019\u201a\u201b", *c))
            *end++ = *c;
    }
    return text("'%s'", to_utf8(quoted));
}

bool has_terminal(void) { return can_draw; }

/* ---- Names ---- */

#define UNLIMITED "\\\\?\\" /* lifts the limit on a path's length */

const char path_separators[] = "\\/";

size_t drive_length(const char *path) {
    const size_t prefix = starts_with(path, UNLIMITED) ? strlen(UNLIMITED) : 0;
    return path[prefix] && path[prefix + 1] == ':' ? prefix + 2 : 0;
}

typedef struct Native {
    wchar_t text[LONGEST_PATH + 8];
} Native;

/* Absolute, and free of the usual limit. One that cannot be is empty, which names nothing. */
static Native native(const char *path) {
    wchar_t *given = to_wide(path), full[LONGEST_PATH];
    const DWORD length = GetFullPathNameW(given, LONGEST_PATH, full, NULL);
    release(given);
    Native result = {0};
    if (length == 0 || length >= LONGEST_PATH)
        return result;
    if (wcsncmp(full, L"" UNLIMITED, 4) == 0 || wcsncmp(full, L"\\\\.\\", 4) == 0)
        wmemcpy(result.text, full, length);
    else if (wcsncmp(full, L"\\\\", 2) == 0)
        swprintf(result.text, COUNT_OF(result.text), L"" UNLIMITED "UNC%ls", full + 1);
    else
        swprintf(result.text, COUNT_OF(result.text), L"" UNLIMITED "%ls", full);
    return result;
}

/* As POSIX has it, an open file may be renamed or deleted, and a folder may be opened. */
static Handle open_path(const char *path, DWORD access, DWORD disposition, DWORD flags) {
    return (Handle)CreateFileW(native(path).text, access, SHARE_ALL, NULL, disposition,
                               flags | FILE_FLAG_BACKUP_SEMANTICS, NULL);
}

/* ".." is resolved in the text, so links must be resolved first. */
const char *folder_above(const char *folder) {
    wchar_t real[LONGEST_PATH];
    const Handle file = open_path(folder, 0, OPEN_EXISTING, 0);
    const DWORD length = GetFinalPathNameByHandleW((HANDLE)file, real, COUNT_OF(real), 0);
    close_handle(file);
    return text("%s\\..", length > 0 && length < COUNT_OF(real) ? to_utf8(real) : folder);
}

static Status status_with(const char *path, DWORD flags) {
    const Handle file = open_path(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, flags);
    if (file == NO_HANDLE)
        return (Status){0};
    const Status status = status_of_open(file);
    close_handle(file);
    return status;
}

Status status_of(const char *path) { return status_with(path, 0); }
Status own_status_of(const char *path) { return status_with(path, FILE_FLAG_OPEN_REPARSE_POINT); }

bool read_folder(const char *path, void (*add)(void *names, const char *name), void *names) {
    const DWORD own = FILE_ATTRIBUTE_HIDDEN | FILE_ATTRIBUTE_SYSTEM; /* as desktop.ini is */
    WIN32_FIND_DATAW entry;
    const char *separator = path[drive_length(path)] ? "\\" : "";
    HANDLE search = FindFirstFileW(native(text("%s%s*", path, separator)).text, &entry);
    if (search == INVALID_HANDLE_VALUE)
        return GetLastError() == ERROR_FILE_NOT_FOUND; /* an empty drive */
    do {
        if ((entry.dwFileAttributes & own) != own)
            add(names, to_utf8(entry.cFileName));
    } while (FindNextFileW(search, &entry));
    return GetLastError() == ERROR_NO_MORE_FILES && FindClose(search);
}

/* At the root of a drive, users may add folders but not files. */
bool can_write_in(const char *folder) {
    const Handle file = open_path(folder, FILE_ADD_SUBDIRECTORY, OPEN_EXISTING, 0);
    return file == NO_HANDLE ? GetLastError() == ERROR_SHARING_VIOLATION : close_handle(file);
}

uint64_t free_space(const char *folder) {
    ULARGE_INTEGER ours, total;
    const bool known = GetDiskFreeSpaceExW(native(text("%s\\", folder)).text, &ours, &total, NULL);
    return known && total.QuadPart > 0 ? ours.QuadPart : UINT64_MAX;
}

bool create_folder(const char *path) { return CreateDirectoryW(native(path).text, NULL); }
bool delete_folder(const char *path) { return RemoveDirectoryW(native(path).text); }

bool delete_file(const char *path) {
    return DeleteFileW(native(path).text) || GetLastError() == ERROR_FILE_NOT_FOUND ||
           GetLastError() == ERROR_PATH_NOT_FOUND;
}

bool rename_file(const char *from, const char *to) {
    return MoveFileExW(native(from).text, native(to).text,
                       MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH);
}

/* Each rename has been written through. */
void flush_folder(const char *path) { (void)path; }

/* A mutex of the whole machine, since a handle in the folder would keep that from being deleted. */
Lock lock_folder(const char *path, Status *status) {
    *status = own_status_of(path);
    if (status->kind == NO_FILE)
        return CANNOT_OPEN;
    if (status->kind != FOLDER) {
        SetLastError(ERROR_DIRECTORY);
        return CANNOT_OPEN;
    }
    const char *name = text("Global\\mxcvt-%" PRIx64 "-%" PRIx64 "-%" PRIx64, status->volume,
                            status->number[0], status->number[1]);
    const bool made = CreateMutexA(NULL, FALSE, name);
    const bool held = GetLastError() == (made ? ERROR_ALREADY_EXISTS : ERROR_ACCESS_DENIED);
    return held ? LOCKED_BY_ANOTHER : LOCKED;
}

/* ---- Open files. Unless they are overlapped, Windows lets one thread at a time use each. ---- */

Handle open_to_read(const char *path) {
    return open_path(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_OVERLAPPED);
}

Handle open_to_write(const char *path) {
    const DWORD flags = FILE_FLAG_OVERLAPPED | FILE_FLAG_OPEN_REPARSE_POINT;
    return open_path(path, GENERIC_WRITE, CREATE_ALWAYS, flags);
}

/* OneDrive's files are reparse points too, but stand for no other name. */
static bool is_link(HANDLE handle) {
    FILE_ATTRIBUTE_TAG_INFO tag;
    return GetFileInformationByHandleEx(handle, FileAttributeTagInfo, &tag, sizeof tag) &&
           tag.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT &&
           IsReparseTagNameSurrogate(tag.ReparseTag);
}

Status status_of_open(Handle file) {
    HANDLE handle = (HANDLE)file;
    if (GetFileType(handle) != FILE_TYPE_DISK)
        return (Status){.kind = OTHER_FILE};
    BY_HANDLE_FILE_INFORMATION found;
    FILE_BASIC_INFO times;
    if (!GetFileInformationByHandle(handle, &found) ||
        !GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof times))
        return (Status){0};
    Status status = {is_link(handle)                                     ? OTHER_FILE
                     : found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? FOLDER
                                                                         : REGULAR_FILE,
                     found.dwVolumeSerialNumber,
                     {(uint64_t)found.nFileIndexHigh << 32 | found.nFileIndexLow},
                     (uint64_t)found.nFileSizeHigh << 32 | found.nFileSizeLow,
                     (uint64_t)times.LastWriteTime.QuadPart,
                     (uint64_t)times.ChangeTime.QuadPart};
    FILE_ID_INFO longer; /* ReFS needs it, and FAT lacks it */
    if (GetFileInformationByHandleEx(handle, FileIdInfo, &longer, sizeof longer))
        memcpy(status.number, &longer.FileId, sizeof status.number);
    return status;
}

static int64_t transfer(Handle file, void *buffer, size_t size, uint64_t offset, bool writes) {
    HANDLE handle = (HANDLE)file;
    OVERLAPPED at = {.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    if (!at.hEvent)
        return -1;
    at.Offset = (DWORD)offset;
    at.OffsetHigh = (DWORD)(offset >> 32);
    DWORD count = (DWORD)MIN(size, 1 << 30);
    const bool begun = writes ? WriteFile(handle, buffer, count, NULL, &at)
                              : ReadFile(handle, buffer, count, NULL, &at);
    const bool done = (begun || GetLastError() == ERROR_IO_PENDING) &&
                      GetOverlappedResult(handle, &at, &count, TRUE);
    const DWORD error = GetLastError();
    CloseHandle(at.hEvent);
    SetLastError(error);
    return done ? (int64_t)count : error == ERROR_HANDLE_EOF ? 0 : -1;
}

int64_t read_some(Handle file, void *buffer, size_t size, uint64_t offset) {
    return transfer(file, buffer, size, offset, false);
}

int64_t write_some(Handle file, const void *buffer, size_t size, uint64_t offset) {
    return transfer(file, (void *)buffer, size, offset, true);
}

void read_into_cache(Handle file, size_t size, uint64_t offset) {
    (void)file, (void)size, (void)offset;
}

bool flush_handle(Handle file) { return FlushFileBuffers((HANDLE)file); }
bool close_handle(Handle file) { return CloseHandle((HANDLE)file); }
