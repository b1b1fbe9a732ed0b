#include "server/access.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <strings.h>
#include <uv.h>

#include "base/str.h"
#include "server/address.h"
#include "store/address_scope.h"

static bool matches_any(const char *text, const char *patterns)
{
    static const char separators[] = ", \t";
    bool matches = false;
    while (!matches && *(patterns += strspn(patterns, separators))) {
        const size_t size = strcspn(patterns, separators);
        char *pattern = str_copy((str_view){patterns, size});
        /* To fnmatch, the brackets around an IPv6 address would be a class. */
        matches = strcasecmp(pattern, text) == 0 || fnmatch(pattern, text, FNM_CASEFOLD) == 0;
        free(pattern);
        patterns += size;
    }
    return matches;
}

static bool parse_quietly(const char *text, address *out)
{
    burro_error ignored;
    return address_parse(text, out, &ignored) == BURRO_OK;
}

bool access_allows_origin(const char *origin, const char *extra_origins)
{
    address page;
    if (matches_any(origin, "http://?*, https://?*") && parse_quietly(origin, &page) &&
        matches_any(page.host, "localhost, 127.0.0.1, 0.0.0.0, [::1]"))
        return true;
    return matches_any(origin, "app://*, file://*, tauri://*, vscode-webview://*, vscode-file://*") ||
           (extra_origins && matches_any(origin, extra_origins));
}

static bool is_own_name(const char *host)
{
    char name[UV_MAXHOSTNAMESIZE];
    return uv_os_gethostname(name, &(size_t){sizeof name}) == 0 && strcasecmp(name, host) == 0;
}

static bool is_own_address(const char *host)
{
    uv_interface_address_t *interfaces = NULL;
    int count = 0;
    bool is_own = false;
    uv_interface_addresses(&interfaces, &count);
    for (int i = 0; i < count && !is_own; i++) {
        char text[INET6_ADDRSTRLEN];
        address own;
        is_own = uv_ip_name((const struct sockaddr *)&interfaces[i].address, text, sizeof text) == 0 &&
                 parse_quietly(text, &own) && strcmp(own.host, host) == 0;
    }
    uv_free_interface_addresses(interfaces, count);
    return is_own;
}

bool access_allows_host(const char *host)
{
    address named;
    if (!parse_quietly(host, &named))
        return false;
    return address_scope_of_host(named.host) != SCOPE_PUBLIC ||
           matches_any(named.host, "*.localhost, *.local, *.internal") || is_own_name(named.host) ||
           is_own_address(named.host);
}
