#include "server/worker.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/command_line.h"
#include "cli/commands.h"

int command_worker(int argc, const char **argv)
{
    /* Ctrl+C reaches every process of a terminal's job, and is meant for the command. */
    signal(SIGINT, SIG_IGN);

    /* Static, and never freed: the worker's threads use them until the process is gone. */
    static model_flags flags;
    static command_line line;
    static burro_model_options options;
    model_flags_init(&flags);
    const command_syntax syntax = {"FILE...", "Holds one model for the burro that started it.\n", flags.table, 1,
                                   SIZE_MAX};
    if (!command_line_parse(&syntax, argc, argv, &line))
        return line.exit_status;
    options =
        (burro_model_options){.device = flags.device && *flags.device ? flags.device : NULL, .threads = flags.threads};
    burro_error err;
    return worker_serve(STDIN_FILENO, line.words, line.word_count, &options, &err) == BURRO_OK ? EXIT_SUCCESS
                                                                                               : report_failure(&err);
}
