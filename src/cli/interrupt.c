#include "cli/interrupt.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>
#include <uv.h>

/* Any thread may receive the signal, so the handler writes to a pipe. */
static uv_file pipe_ends[2] = {-1, -1};

static void on_signal(int signal_number)
{
    const int saved = errno;
    const char byte = (char)signal_number;
    const ssize_t written = write(pipe_ends[1], &byte, 1);
    (void)written; /* a full pipe is pending already */
    errno = saved;
}

burro_status interrupt_catch(int signal_number, burro_error *err)
{
    const int failure = pipe_ends[0] < 0 ? uv_pipe(pipe_ends, UV_NONBLOCK_PIPE, UV_NONBLOCK_PIPE) : 0;
    if (failure)
        return error_from_errno(err, -failure, "cannot make a pipe");
    sigaction(signal_number, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    return BURRO_OK;
}

static bool comes_within(int milliseconds)
{
    return poll(&(struct pollfd){.fd = pipe_ends[0], .events = POLLIN}, 1, milliseconds) > 0;
}

bool interrupt_is_pending(void)
{
    return comes_within(0);
}

void interrupt_clear(void)
{
    char bytes[64];
    while (read(pipe_ends[0], bytes, sizeof bytes) > 0)
        continue;
}

int interrupt_descriptor(void)
{
    return pipe_ends[0];
}

void interrupt_wait(void)
{
    while (!comes_within(-1))
        continue;
}
