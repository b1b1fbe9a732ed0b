#include "store/hub_settings.h"

#include <stdlib.h>

#include "base/limits.h"
#include "base/os.h"
#include "base/settings.h"
#include "base/utf8.h"

enum { DEFAULT_STALL_SECONDS = 30 };

char *hub_setting_endpoint(void)
{
    char *endpoint = setting_read("HF_ENDPOINT");
    if (!endpoint)
        return str_copy(str_from("https://huggingface.co"));
    for (size_t size = strlen(endpoint); size > 0 && endpoint[size - 1] == '/'; size--)
        endpoint[size - 1] = '\0';
    return endpoint;
}

static char *token_path(void)
{
    static const struct {
        const char *variable, *rest;
    } places[] = {{"HF_TOKEN_PATH", ""}, {"HF_HOME", "/token"}, {"XDG_CACHE_HOME", "/huggingface/token"}};
    char *start = NULL;
    const char *rest = "/.cache/huggingface/token";
    for (size_t i = 0; i < COUNT_OF(places) && !start; i++)
        if ((start = setting_read(places[i].variable)))
            rest = places[i].rest;
    char *user = setting_user_folder();
    const bool from_home = !start || str_starts_with(str_from(start), str_from("~/"));
    char *path = str_format("%s%s%s", from_home ? user : "", start ? start + from_home : "", rest);
    free(user);
    free(start);
    return path;
}

/* The token goes into a header, so it may hold nothing that could end one. */
static burro_status accept_token(str_view text, const char *source, char **token, burro_error *err)
{
    text = str_trim(text, " \t\r\n");
    bool valid = text.size <= LIMIT_HUB_TOKEN_BYTES;
    for (size_t i = 0; i < text.size && valid; i++)
        valid = text.data[i] > ' ' && text.data[i] <= '~';
    if (!valid)
        return error_set(err, BURRO_INVALID, "%s does not hold a token, which is one word of ASCII such as hf_...",
                         source);
    *token = text.size > 0 ? str_copy(text) : NULL;
    return BURRO_OK;
}

burro_status hub_setting_token(char **token, burro_error *err)
{
    *token = NULL;
    char *variable = setting_read("HF_TOKEN"), *path = token_path();
    os_mapping file = {0};
    burro_error ignored; /* most users have no token */
    burro_status status = BURRO_OK;
    if (variable)
        status = accept_token(str_from(variable), "HF_TOKEN", token, err);
    else if (os_map_file(path, &file, &ignored) == BURRO_OK)
        status = accept_token(utf8_skip_bom((str_view){file.data, file.size}), path, token, err);
    os_unmap_file(&file);
    free(path);
    free(variable);
    return status;
}

double hub_setting_stall_seconds(void)
{
    char *text = setting_read("HF_HUB_DOWNLOAD_TIMEOUT");
    const double seconds = text ? strtod(text, NULL) : 0;
    free(text);
    return seconds > 0 ? seconds : DEFAULT_STALL_SECONDS;
}
