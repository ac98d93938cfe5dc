#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/relay.h"
#include "common/mem.h"

static struct termios cooked;
static volatile sig_atomic_t is_raw;

static void restore_terminal(void)
{
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &cooked);
    is_raw = false;
}

static void on_signal(int number)
{
    restore_terminal();
    _exit(write(STDERR_FILENO, "\n", 1) < 0 ? STATUS_FAILED : STATUS_NOT_RUN);
}

static void take_terminal(const json_t *place)
{
    static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE };
    say(STYLE_DIM, "In run %s on %s. Leave with `exit`, or with Enter ~ .", json_get_text(place, "run"),
        json_get_text(place, "node"));
    for (size_t i = 0; i < COUNT(endings); i++)
        sigaction(endings[i], &(struct sigaction){ .sa_handler = on_signal }, NULL);
    struct termios raw = cooked;
    cfmakeraw(&raw);
    is_raw = true;
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

static json_t *describe_terminal(void)
{
    struct winsize size = { 0 };
    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    return json_pack("{so si si}", "name", json_text(getenv("TERM")), "rows", size.ws_row, "columns", size.ws_col);
}

static int run_shell(const struct args *args)
{
    struct err err;
    auto_json json_t *order = relay_order(args, &err);
    if (!order)
        return fail(&err);
    for (int i = 1; i < args->count; i++)
        if (json_array_append_new(json_list_at(order, "command"), json_string(args->words[i])) < 0)
            return fail_usage(args, "the command is not valid UTF-8");
    bool terminal = isatty(STDOUT_FILENO) && tcgetattr(STDIN_FILENO, &cooked) == 0;
    if (terminal)
        json_object_set_new(order, "terminal", describe_terminal());
    struct relay relay = {
        args->words[0], order, STDIN_FILENO, STDOUT_FILENO, terminal, terminal ? take_terminal : NULL
    };
    int status = relay_run(&relay, &err);
    bool in_mid_line = is_raw;
    restore_terminal();
    if (status >= 0)
        return status;
    if (in_mid_line)
        fputc('\n', stderr);
    return *err.msg && fail(&err) == STATUS_USAGE ? STATUS_USAGE : STATUS_NOT_RUN;
}

COMMAND(shell, .name = "shell", .group = GROUP_RUNS, .usage = "ID\nID -- COMMAND...",
        .summary = "open a terminal in a running job",
        .help = "Starts a shell, or the command, inside the job: as its user, in its folder, with its variables and "
                "its GPUs. Without a terminal, bytes pass unchanged, so it works in a pipe. The exit status is the "
                "command's, and 125 when Spate could not start it or lost it.\n"
                "Typing keeps the job from being stopped as a ghost; an open terminal alone does not.\n"
                "  spate shell finetune\n"
                "  spate shell finetune -- nvidia-smi",
        .min_words = 1, .max_words = ANY_WORDS, .flags = FLAGS(FLAGS_OF_PLACE), .run = run_shell)
