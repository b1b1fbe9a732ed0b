/* The two 16-bit float formats, in portable code. Rounding is to nearest, ties to even. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_to_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float fp16_to_float(uint16_t half)
{
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fffU;
    if (magnitude < 0x400)
        return float_from_bits(sign | float_to_bits((float)magnitude * 0x1p-24F));
    const uint32_t bias_change = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return float_from_bits(sign | ((magnitude << 13) + (bias_change << 23)));
}

static inline uint16_t fp16_from_float(float value)
{
    const uint32_t sign = float_to_bits(value) >> 16 & 0x8000, magnitude = float_to_bits(value) & 0x7fffffff;
    if (magnitude >= float_to_bits(65536.0F))
        return (uint16_t)(sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00));
    if (magnitude < float_to_bits(0x1p-14F)) /* beside 0.5, a float's last place is fp16's smallest step */
        return (uint16_t)(sign | (float_to_bits(float_from_bits(magnitude) + 0.5F) - float_to_bits(0.5F)));
    return (uint16_t)(sign | (magnitude - ((127U - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

static inline float bf16_to_float(uint16_t half)
{
    return float_from_bits((uint32_t)half << 16);
}

static inline uint16_t bf16_from_float(float value)
{
    const uint32_t bits = float_to_bits(value);
    if ((bits & 0x7fffffff) > 0x7f800000)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
