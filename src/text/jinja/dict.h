/* Python's dict: any hashable key, in the order of insertion. Namespaces are dicts too. */
#pragma once

#include "text/jinja/value.h"

typedef struct dict {
    value *keys, *values;
    uint32_t *slots; /* a hash table of positions plus one; NULL for a small dict, which is searched in order */
    size_t count, capacity;
} dict;

dict *dict_create(render *r, size_t capacity);

/* NULL if absent. */
value *dict_find(render *r, const dict *map, value key);
void dict_set(render *r, dict *map, value key, value item);

/* For a key that is known to be new. */
void dict_append(render *r, dict *map, value key, value item);
bool dict_accepts_key(render *r, value key);

/* The (key, value) tuples. */
value dict_items(render *r, const dict *map);

static inline value value_dict(dict *map)
{
    return (value){.kind = VALUE_DICT, .dict = map};
}
