#include "text/jinja/dict.h"

#include <assert.h>

#include "text/jinja/render.h"

enum { LARGEST_UNHASHED = 16, SLOTS_PER_ENTRY = 2 };

static void reserve(render *r, dict *map, size_t capacity)
{
    *map = (dict){.keys = heap_values(r, capacity), .values = heap_values(r, capacity), .capacity = capacity};
    if (capacity > LARGEST_UNHASHED) {
        const size_t size = capacity * SLOTS_PER_ENTRY * sizeof *map->slots;
        map->slots = memset(heap_allocate(r, size), 0, size);
    }
}

dict *dict_create(render *r, size_t capacity)
{
    dict *map = heap_allocate(r, sizeof *map);
    reserve(r, map, capacity);
    return map;
}

bool dict_accepts_key(render *r, value key)
{
    if (key.kind != VALUE_TUPLE)
        return key.kind != VALUE_LIST && key.kind != VALUE_DICT && key.kind != VALUE_DICT_KEYS &&
               key.kind != VALUE_DICT_ITEMS;
    guard_check_stack(&r->guard);
    render_charge(r, key.size);
    for (size_t i = 0; i < key.size; i++)
        if (!dict_accepts_key(r, key.items[i]))
            return false;
    return true;
}

/* Keys chosen to collide cost steps like any other work, so the hash need not be keyed. */
static uint64_t hash(render *r, value key)
{
    const uint64_t multiplier = 0x9e3779b97f4a7c15;
    uint64_t sum = 0;
    if (value_is_number(key)) {
        const double real = value_real(key) + 0.0; /* 1, 1.0 and True are one key, as are 0.0 and -0.0 */
        memcpy(&sum, &real, sizeof sum);
    } else if (key.kind == VALUE_STRING || key.kind == VALUE_TUPLE) {
        guard_check_stack(&r->guard);
        render_charge(r, key.size);
        for (size_t i = 0; i < key.size; i++)
            sum = (sum + (key.kind == VALUE_STRING ? (uint8_t)key.text[i] : hash(r, key.items[i]))) * multiplier;
    }
    return ((sum ^ sum >> 32) * multiplier) >> 32;
}

/* The slot that holds `key`, or the empty one where it belongs. */
static uint32_t *find_slot(render *r, const dict *map, value key)
{
    const size_t slot_count = map->capacity * SLOTS_PER_ENTRY;
    size_t slot = (hash(r, key) * slot_count) >> 32;
    while (map->slots[slot] && !value_equal(r, map->keys[map->slots[slot] - 1], key))
        slot = slot + 1 < slot_count ? slot + 1 : 0;
    return &map->slots[slot];
}

static NEVER_INLINE value *find_any_key(render *r, const dict *map, value key)
{
    if (!dict_accepts_key(r, key))
        value_refuse(r, "make a dict key of", key);
    if (map->slots) {
        const uint32_t position = *find_slot(r, map, key);
        return position ? &map->values[position - 1] : NULL;
    }
    for (size_t i = 0; i < map->count; i++)
        if (value_equal(r, map->keys[i], key))
            return &map->values[i];
    return NULL;
}

value *dict_find(render *r, const dict *map, value key)
{
    if (map->slots || key.kind != VALUE_STRING || key.size > 64)
        return find_any_key(r, map, key);
    /* Nearly every lookup is of a short name in a small dict. */
    for (size_t i = 0; i < map->count; i++) {
        const value *candidate = &map->keys[i];
        if (candidate->size == key.size && candidate->kind == VALUE_STRING &&
            memcmp(candidate->text, key.text, key.size) == 0)
            return &map->values[i];
    }
    return NULL;
}

static void add_entry(render *r, dict *map, value key, value item)
{
    assert(map->values && map->count < map->capacity);
    map->keys[map->count] = key;
    map->values[map->count] = item;
    if (map->slots)
        *find_slot(r, map, key) = (uint32_t)map->count + 1;
    map->count++;
}

void dict_append(render *r, dict *map, value key, value item)
{
    if (map->count == map->capacity) {
        const dict full = *map;
        reserve(r, map, 2 * full.count + 2);
        for (size_t i = 0; i < full.count; i++)
            add_entry(r, map, full.keys[i], full.values[i]);
    }
    add_entry(r, map, key, item);
}

void dict_set(render *r, dict *map, value key, value item)
{
    value *existing = dict_find(r, map, key);
    if (existing)
        *existing = item;
    else
        dict_append(r, map, key, item);
}

value dict_items(render *r, const dict *map)
{
    value *pairs = heap_values(r, map->count);
    for (size_t i = 0; i < map->count; i++)
        pairs[i] = value_pair(r, map->keys[i], map->values[i]);
    return value_array(VALUE_DICT_ITEMS, pairs, map->count);
}
