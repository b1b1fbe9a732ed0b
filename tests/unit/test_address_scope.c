/* Only text is classified here; nothing is connected to. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "store/address_scope.h"

static void expect(address_scope scope, const char *const *hosts)
{
    for (; *hosts; hosts++)
        if (address_scope_of_host(*hosts) != scope)
            fail_msg("%s has scope %d, not %d", *hosts, address_scope_of_host(*hosts), scope);
}

static void ranges_have_their_scopes(void **state)
{
    (void)state;
    expect(SCOPE_LOOPBACK, (const char *const[]){"127.0.0.1", "127.255.255.254", "0.0.0.0", "[::1]", "[::]",
                                                 "[::ffff:127.0.0.1]", "LocalHost", NULL});
    expect(SCOPE_LINK_LOCAL,
           (const char *const[]){"169.254.0.1", "[fe80::1]", "[febf::1]", "[64:ff9b::169.254.0.1]", NULL});
    expect(SCOPE_PRIVATE, (const char *const[]){"10.0.0.1", "172.16.0.0", "172.31.255.255", "192.168.1.1", "100.64.0.0",
                                                "100.127.255.255", "[fc00::1]", "[fdff::1]", "[::ffff:a00:1]", NULL});
}

static void their_neighbours_are_public(void **state)
{
    (void)state;
    expect(SCOPE_PUBLIC, (const char *const[]){"172.15.255.255", "172.32.0.0", "100.63.255.255", "100.128.0.0",
                                               "169.253.0.1", "192.169.0.1", "128.0.0.1", "[::2]", "[2001:db8::1]",
                                               "[fe00::1]", "[64:ff9b::192.0.2.1]", "127.0.0.1.example", NULL});
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(ranges_have_their_scopes),
                                       cmocka_unit_test(their_neighbours_are_public)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
