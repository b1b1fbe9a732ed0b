#include "cli/repl.h"

#include <ctype.h>
#include <strings.h>

#include "base/json.h"
#include "cli/command_line.h"
#include "cli/interrupt.h"
#include "cli/line_editor.h"
#include "server/options.h"

#define QUOTES "\"\"\""
#define SPACES " \t\n"

static const char help[] = "  /set parameter NAME VALUE  Set an option, such as temperature or seed\n"
                           "  /set system TEXT           Set the system message\n"
                           "  /set verbose, /set quiet   Show or hide the rates after each reply\n"
                           "  /clear                     Forget the conversation\n"
                           "  /bye                       Quit, as Ctrl+D does\n"
                           "  /?                         Show this text\n"
                           "Put " QUOTES " before and after a message of several lines. Ctrl+C stops a reply.\n";

/* Takes `word`, in any letter case, and the spaces after it off `*text`. */
static bool take_word(const char **text, const char *word)
{
    const size_t size = strcspn(*text, SPACES);
    if (size != strlen(word) || strncasecmp(*text, word, size) != 0)
        return false;
    *text += size + strspn(*text + size, SPACES);
    return true;
}

static str_view trimmed(const char *text)
{
    return str_trim(str_from(text), SPACES);
}

static bool is_between(str_view text, const char *quotes)
{
    const str_view mark = str_from(quotes);
    return text.size >= 2 * mark.size && str_starts_with(text, mark) && str_ends_with(text, mark);
}

/* The text without the spaces around it and, if they enclose it, without `quotes` and the line ends next to them. */
static str_view unquoted(const char *text, const char *quotes)
{
    str_view view = trimmed(text);
    if (!is_between(view, quotes))
        return view;
    view = (str_view){view.data + strlen(quotes), view.size - 2 * strlen(quotes)};
    view = str_skip(view, str_starts_with(view, str_from("\n")));
    view.size -= str_ends_with(view, str_from("\n"));
    return view;
}

static bool has_open_block(const char *entry)
{
    entry += strspn(entry, SPACES);
    if (take_word(&entry, "/set") && !take_word(&entry, "system"))
        return false;
    return str_starts_with(str_from(entry), str_from(QUOTES)) && !is_between(trimmed(entry), QUOTES);
}

static entry_outcome read_entry(line_editor *editor, strbuf *entry)
{
    entry_outcome outcome = line_editor_read(editor, ">>> ", entry);
    while (outcome == ENTRY_READ && has_open_block(entry->data)) {
        strbuf_append_char(entry, '\n');
        outcome = line_editor_read(editor, "... ", entry);
    }
    return outcome;
}

static burro_status set_parameter(conversation *c, const char *arguments, burro_error *err)
{
    const size_t name_size = strcspn(arguments, SPACES);
    const str_view given = unquoted(arguments + name_size, "\"");
    if (given.size == 0)
        return error_set(err, BURRO_INVALID, "give a name and a value, as in /set parameter temperature 0.5");
    char *name = str_copy((str_view){arguments, name_size}), *value = str_copy(given);
    const burro_status status = options_set_from_text(c->options, name, value, err);
    if (status == BURRO_OK)
        fprintf(stderr, "Set parameter '%s'.\n", name);
    free(name);
    free(value);
    return status;
}

static burro_status set(conversation *c, const char *arguments, burro_error *err)
{
    if (take_word(&arguments, "parameter"))
        return set_parameter(c, arguments, err);
    if (take_word(&arguments, "system") && *arguments) {
        json_decref(c->system);
        c->system = json_from_text(unquoted(arguments, QUOTES));
        fputs("Set system message.\n", stderr);
        return BURRO_OK;
    }
    const bool is_verbose = take_word(&arguments, "verbose");
    if (!is_verbose && !take_word(&arguments, "quiet"))
        return error_set(err, BURRO_INVALID, "/set takes parameter NAME VALUE, system TEXT, verbose or quiet");
    c->is_verbose = is_verbose;
    fprintf(stderr, "Set '%s' mode.\n", is_verbose ? "verbose" : "quiet");
    return BURRO_OK;
}

/* A path or a comment at the start of a message is no command. */
static bool is_command(const char *entry)
{
    const size_t size = strcspn(entry, SPACES);
    size_t end = 1;
    while (end < size && (isalpha((unsigned char)entry[end]) || entry[end] == '?'))
        end++;
    return *entry == '/' && end == size;
}

static burro_status obey(conversation *c, const char *entry, bool *is_over, burro_error *err)
{
    if (!is_command(entry)) {
        const str_view question = unquoted(entry, QUOTES);
        TRY(question.size > 0 ? conversation_ask(c, question, err) : BURRO_OK);
        fputc('\n', stderr);
    } else if (take_word(&entry, "/set")) {
        return set(c, entry, err);
    } else if (take_word(&entry, "/clear")) {
        json_array_clear(c->messages);
        fputs("Cleared session context.\n", stderr);
    } else if (take_word(&entry, "/?") || take_word(&entry, "/help")) {
        fputs(help, stderr);
    } else if (take_word(&entry, "/bye") || take_word(&entry, "/exit")) {
        *is_over = true;
    } else {
        return error_set(err, BURRO_INVALID, "unknown command '%.*s'; /? lists the commands",
                         (int)strcspn(entry, SPACES), entry);
    }
    return BURRO_OK;
}

void repl_run(conversation *c)
{
    line_editor *editor = line_editor_open();
    fputs("Send a message, or /? for help.\n", stderr);
    for (bool is_over = false; !is_over;) {
        strbuf entry = {0};
        const entry_outcome outcome = read_entry(editor, &entry);
        is_over = outcome == ENTRY_END || ferror(stdout);
        if (outcome == ENTRY_INTERRUPTED)
            fputs("Use Ctrl+D or /bye to exit.\n", stderr);
        if (outcome == ENTRY_READ && trimmed(entry.data).size > 0) {
            line_editor_remember(editor, entry.data);
            burro_error err;
            const burro_status status = obey(c, trimmed(entry.data).data, &is_over, &err);
            if (status == BURRO_CANCELLED)
                fputc('\n', stderr);
            else if (status != BURRO_OK)
                report_failure(&err);
            interrupt_clear();
        }
        strbuf_free(&entry);
    }
    line_editor_close(editor);
}
