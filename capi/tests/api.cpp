// The C API as C++ sees it. Integers here are in native byte order.
#include <lanecast.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#define CHECK(...) \
    ((__VA_ARGS__) ? void() : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #__VA_ARGS__), std::exit(1)))

using Bytes = std::vector<unsigned char>;

// The ABI.
static_assert(sizeof(lanecast_options) == 64 && offsetof(lanecast_options, dst_endian) == 16);
static_assert(sizeof(lanecast_report) == 64 && offsetof(lanecast_report, inexact) == 24);
static_assert(LANECAST_OK == 0 && LANECAST_F64 == 1 && LANECAST_F8E5M2FNUZ == 8 && LANECAST_NAN_CUDA == 5);

template <class Bits>
static Bits narrowed(uint32_t single, lanecast_dtype to, lanecast_options options) {
    Bits result = 0;
    CHECK(lanecast_convert(&single, LANECAST_F32, &result, to, 1, &options, nullptr) == LANECAST_OK);
    return result;
}

// Every pair, at odd addresses that end where their allocations do.
static void pairs() {
    const struct { lanecast_dtype dtype; Bytes one_and_a_half; } types[] = {
        {LANECAST_F64, {0x3F, 0xF8, 0, 0, 0, 0, 0, 0}}, {LANECAST_F32, {0x3F, 0xC0, 0, 0}},
        {LANECAST_F16, {0x3E, 0}}, {LANECAST_BF16, {0x3F, 0xC0}},
        {LANECAST_F8E4M3, {0x3C}}, {LANECAST_F8E5M2, {0x3E}},
        {LANECAST_F8E4M3FNUZ, {0x44}}, {LANECAST_F8E5M2FNUZ, {0x42}},
    };
    lanecast_options options{};
    options.src_endian = LANECAST_ENDIAN_BIG;
    options.dst_endian = LANECAST_ENDIAN_LITTLE;
    for (const auto &[from, in] : types) for (const auto &[to, out] : types) for (size_t count : {1, 7, 1001}) {
        Bytes src(1), want(3);
        for (size_t i = 0; i < count; i++) {
            src.insert(src.end(), in.begin(), in.end());
            want.insert(want.end(), out.rbegin(), out.rend());
        }
        src.shrink_to_fit();
        lanecast_report room;
        for (lanecast_report *report : {&room, static_cast<lanecast_report *>(nullptr)}) {
            Bytes dst(want.size());
            CHECK(lanecast_convert(&src[1], from, &dst[3], to, count, &options, report) == LANECAST_OK);
            CHECK(dst == want && room.inexact == 0);
        }
        // With neither options nor a report, some pairs take a shorter way.
        lanecast_options to_native = options, from_native = options;
        to_native.dst_endian = from_native.src_endian = LANECAST_ENDIAN_NATIVE;
        Bytes native(src.size()), plain(want.size()), dst(want.size());
        CHECK(lanecast_convert(&src[1], from, &native[1], from, count, &to_native, nullptr) == LANECAST_OK);
        CHECK(lanecast_convert(&native[1], from, &plain[3], to, count, nullptr, nullptr) == LANECAST_OK);
        CHECK(lanecast_convert(&plain[3], to, &dst[3], to, count, &from_native, nullptr) == LANECAST_OK);
        CHECK(dst == want);
    }
}

static void options() {
    const struct { lanecast_rounding rounding; uint16_t positive, negative; } roundings[] = {
        {LANECAST_ROUNDING_NEAREST_EVEN, 0x3F81, 0xBF81}, {LANECAST_ROUNDING_TOWARD_ZERO, 0x3F80, 0xBF80},
        {LANECAST_ROUNDING_TOWARD_POSITIVE, 0x3F81, 0xBF80}, {LANECAST_ROUNDING_TOWARD_NEGATIVE, 0x3F80, 0xBF81},
    };
    for (auto [rounding, positive, negative] : roundings) {
        lanecast_options options{};
        options.rounding = rounding;
        CHECK(narrowed<uint16_t>(0x3F80C000, LANECAST_BF16, options) == positive);
        CHECK(narrowed<uint16_t>(0xBF80C000, LANECAST_BF16, options) == negative);
    }
    const struct { lanecast_nan policy; uint16_t bits; uint8_t small; } nans[] = {
        {LANECAST_NAN_PROPAGATE, 0xFFC5, 0xFE}, {LANECAST_NAN_CANONICAL, 0x7FC0, 0x7E},
        {LANECAST_NAN_PADDLE, 0x7FFF, 0xFF}, {LANECAST_NAN_ONNX_RUNTIME, 0x7FC1, 0xFF},
        {LANECAST_NAN_EIGEN, 0xFFC0, 0xFE}, {LANECAST_NAN_CUDA, 0x7FFF, 0x7F},
    };
    for (auto [policy, bits, small] : nans) {
        lanecast_options options{};
        options.nan = policy;
        CHECK(narrowed<uint16_t>(0xFFC50000, LANECAST_BF16, options) == bits);
        CHECK(narrowed<uint8_t>(0xFFC50000, LANECAST_F8E5M2, options) == small);
    }
    lanecast_options options{};
    CHECK(narrowed<uint16_t>(0x7F000000, LANECAST_F16, options) == 0x7C00);
    CHECK(narrowed<uint8_t>(0x7F000000, LANECAST_F8E4M3, options) == 0x7E);
    options.ieee_overflow = true;
    CHECK(narrowed<uint8_t>(0x7F000000, LANECAST_F8E4M3, options) == 0x7F);
    options.saturate = true;
    const float one = 1;
    uint8_t code = 0;
    CHECK(lanecast_convert(&one, LANECAST_F32, &code, LANECAST_F8E4M3, 1, &options, nullptr) == LANECAST_ERROR_OPTION);
    options.ieee_overflow = false;
    CHECK(narrowed<uint16_t>(0x7F000000, LANECAST_F16, options) == 0x7BFF);
}

static void reports() {
    const float values[] = {std::stof("nan"), 1e6f, -1e6f, 1e-9f, 1e-9f, 1e-9f, 0.1f, 1.0f};
    uint16_t halves[8];
    // Neither struct has to be aligned.
    Bytes options(1 + sizeof(lanecast_options)), room(1 + sizeof(lanecast_report), 0xFF);
    CHECK(lanecast_convert(values, LANECAST_F32, halves, LANECAST_F16, 8, (lanecast_options *)&options[1],
                           (lanecast_report *)&room[1]) == LANECAST_OK);
    const lanecast_report want{1, 2, 3, 6, {}};
    CHECK(std::memcmp(&room[1], &want, sizeof want) == 0);

    lanecast_report report = want;
    CHECK(lanecast_convert(nullptr, LANECAST_F32, nullptr, LANECAST_F16, 0, nullptr, &report) == LANECAST_OK);
    CHECK(report.nan == 0 && report.inexact == 0);
}

static void swaps() {
    for (size_t width : {1, 2, 3, 4, 8, 16, 21}) for (size_t count : {1, 5, 1001}) {
        Bytes src(1 + count * width), dst(src.size());
        // Among them are signalling NaNs, which must keep their bits.
        std::iota(src.begin(), src.end(), 0);
        Bytes want = src;
        for (size_t i = 0; i < count; i++) std::reverse(&want[1] + i * width, &want[1] + (i + 1) * width);
        CHECK(lanecast_swap(&src[1], &dst[1], count, width) == LANECAST_OK && dst == want);
        CHECK(lanecast_swap(&src[1], &src[1], count, width) == LANECAST_OK && src == want);
    }
    CHECK(lanecast_swap(nullptr, nullptr, 0, 4) == LANECAST_OK);

    const size_t widths[] = {8, 4, 4, 1, 2, 0}, huge[] = {SIZE_MAX, 2};
    Bytes table(19 * 1001), swapped(table.size()), unaligned(1 + sizeof widths);
    std::iota(table.begin(), table.end(), 0);
    std::copy_n(reinterpret_cast<const unsigned char *>(widths), sizeof widths, &unaligned[1]);
    Bytes want = table;
    for (size_t at = 0, i = 0; at < want.size(); at += widths[i++ % 5]) std::reverse(&want[at], &want[at] + widths[i % 5]);
    CHECK(lanecast_swap_fields(&table[0], &swapped[0], 1001, reinterpret_cast<const size_t *>(&unaligned[1]), 5) == LANECAST_OK && swapped == want);
    CHECK(lanecast_swap_fields(&table[0], &table[0], 1001, widths, 5) == LANECAST_OK && table == want);
    for (size_t fields : {0, 6}) CHECK(lanecast_swap_fields(&table[0], &table[0], 1, widths, fields) == LANECAST_ERROR_WIDTH);
    CHECK(lanecast_swap_fields(&table[0], &table[0], 1, nullptr, 1) == LANECAST_ERROR_NULL);
    CHECK(lanecast_swap_fields(&table[0], &table[0], 1, huge, 2) == LANECAST_ERROR_SIZE);
    CHECK(lanecast_swap_fields(&table[0], &table[1], 2, widths, 5) == LANECAST_ERROR_OVERLAP && table == want);
}

static void refusals() {
    Bytes memory(256, 7);
    unsigned char *a = &memory[0], *b = &memory[64];
    auto *report = (lanecast_report *)&memory[128];
    auto convert = [&](void *src, void *dst, size_t count, lanecast_options options = {}) {
        return lanecast_convert(src, LANECAST_F32, dst, LANECAST_F16, count, &options, report);
    };
    CHECK(convert(nullptr, b, 1) == LANECAST_ERROR_NULL && convert(a, nullptr, 1) == LANECAST_ERROR_NULL);
    CHECK(convert(a, a, 1) == LANECAST_ERROR_OVERLAP && convert(a, a + 15, 4) == LANECAST_ERROR_OVERLAP);
    CHECK(convert(a + 7, a, 4) == LANECAST_ERROR_OVERLAP && convert(a, b + 63, 1) == LANECAST_ERROR_OVERLAP);
    CHECK(convert(a, b, SIZE_MAX / 4 + 2) == LANECAST_ERROR_SIZE && convert(a, b, SIZE_MAX / 4) == LANECAST_ERROR_SIZE);
    for (auto field : {&lanecast_options::rounding, &lanecast_options::nan, &lanecast_options::src_endian,
                       &lanecast_options::dst_endian}) {
        lanecast_options options{};
        options.*field = 6;
        CHECK(convert(a, b, 1, options) == LANECAST_ERROR_OPTION && convert(a, b, 0, options) == LANECAST_ERROR_OPTION);
    }
    lanecast_options options{};
    options.reserved[9] = 1;
    CHECK(convert(a, b, 1, options) == LANECAST_ERROR_RESERVED);
    CHECK(lanecast_convert(a, 0, b, LANECAST_F16, 1, nullptr, report) == LANECAST_ERROR_DTYPE);
    CHECK(lanecast_convert(a, LANECAST_F16, b, 9, 1, nullptr, report) == LANECAST_ERROR_DTYPE);

    CHECK(lanecast_swap(nullptr, b, 1, 2) == LANECAST_ERROR_NULL && lanecast_swap(a, b, 1, 0) == LANECAST_ERROR_WIDTH);
    CHECK(lanecast_swap(a, a + 2, 2, 2) == LANECAST_ERROR_OVERLAP);
    CHECK(lanecast_swap(a, a, SIZE_MAX / 2 + 1, 2) == LANECAST_ERROR_SIZE);
    CHECK(memory == Bytes(256, 7));
    CHECK(convert(a, a + 16, 4) == LANECAST_OK && lanecast_swap(a, a + 4, 2, 2) == LANECAST_OK);

    std::set<std::string> messages;
    for (lanecast_status status = 0; status < 20; status++) messages.insert(lanecast_status_message(status));
    CHECK(messages.size() == 10);
}

int main() {
    pairs();
    options();
    reports();
    swaps();
    refusals();
    std::printf("%s\n", lanecast_backend());
}
