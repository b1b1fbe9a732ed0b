#include "store/address_scope.h"

#include <stdio.h>
#include <strings.h>

#include "base/str.h"

typedef struct {
    uint8_t prefix[16];
    unsigned bits;
    address_scope scope;
} address_range;

static const address_range ipv4_ranges[] = {
    {{0}, 8, SCOPE_LOOPBACK}, /* a connection to 0.0.0.0 reaches this machine */
    {{127}, 8, SCOPE_LOOPBACK},     {{169, 254}, 16, SCOPE_LINK_LOCAL}, {{10}, 8, SCOPE_PRIVATE},
    {{100, 64}, 10, SCOPE_PRIVATE}, {{172, 16}, 12, SCOPE_PRIVATE},     {{192, 168}, 16, SCOPE_PRIVATE},
};

static const address_range ipv6_ranges[] = {
    {{0}, 127, SCOPE_LOOPBACK}, /* :: and ::1 */
    {{0xfe, 0x80}, 10, SCOPE_LINK_LOCAL},
    {{0xfe, 0xc0}, 10, SCOPE_PRIVATE},
    {{0xfc}, 7, SCOPE_PRIVATE},
};

/* IPv6 addresses whose last four bytes are the IPv4 address that they reach: mapped, and NAT64. */
static const uint8_t ipv4_carriers[][12] = {{[10] = 0xff, 0xff}, {0x00, 0x64, 0xff, 0x9b}};

static address_scope look_up(const uint8_t *address, const address_range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const unsigned whole = ranges[i].bits / 8, rest = ranges[i].bits % 8;
        if (memcmp(address, ranges[i].prefix, whole) == 0 &&
            (address[whole] ^ ranges[i].prefix[whole]) >> (8 - rest) == 0)
            return ranges[i].scope;
    }
    return SCOPE_PUBLIC;
}

static address_scope scope_of_ipv4(const uint8_t *address)
{
    return look_up(address, ipv4_ranges, COUNT_OF(ipv4_ranges));
}

static address_scope scope_of_ipv6(const uint8_t *address)
{
    for (size_t i = 0; i < COUNT_OF(ipv4_carriers); i++)
        if (memcmp(address, ipv4_carriers[i], sizeof ipv4_carriers[i]) == 0)
            return scope_of_ipv4(address + sizeof ipv4_carriers[i]);
    return look_up(address, ipv6_ranges, COUNT_OF(ipv6_ranges));
}

address_scope address_scope_of(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return scope_of_ipv4((const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr);
    return scope_of_ipv6((const uint8_t *)&((const struct sockaddr_in6 *)address)->sin6_addr);
}

address_scope address_scope_of_host(const char *host)
{
    uint8_t address[16];
    char bracketed[INET6_ADDRSTRLEN];
    if (uv_inet_pton(AF_INET, host, address) == 0)
        return scope_of_ipv4(address);
    if (sscanf(host, "[%45[^]]]", bracketed) == 1 && uv_inet_pton(AF_INET6, bracketed, address) == 0)
        return scope_of_ipv6(address);
    return strcasecmp(host, "localhost") == 0 ? SCOPE_LOOPBACK : SCOPE_PUBLIC;
}
