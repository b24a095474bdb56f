// Scaled blocks, transposing and samples from C++. It prints what examples/rust_results.rs prints.
#include <lanecast.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>
#include <string>
#include <thread>
#include <vector>

#define CHECK(...) \
    ((__VA_ARGS__) ? void() : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #__VA_ARGS__), std::exit(1)))

using Bytes = std::vector<unsigned char>;

// The ABI.
static_assert(sizeof(lanecast_blocks) == 192 && offsetof(lanecast_blocks, high_first) == 128);
static_assert(sizeof(lanecast_location) == 64 && offsetof(lanecast_location, scales) == 24);
static_assert(LANECAST_E8M0 == 16 && LANECAST_U32 == 26 && LANECAST_ERROR_GLOBAL_SCALE == 39);

constexpr size_t ROWS = 2 * 37, COLUMNS = 96, COUNT = ROWS * COLUMNS;
static std::string printed;

static void print(const std::string &name, std::initializer_list<Bytes> parts) {
    uint32_t digest = 2166136261u;
    for (const Bytes &part : parts) for (unsigned char byte : part) digest = (digest ^ byte) * 16777619u;
    char text[16];
    std::snprintf(text, sizeof text, " %08x\n", digest);
    printed += name + text;
}

static uint32_t next(uint32_t &state) { return state = state * 1664525u + 1013904223u; }

static Bytes bytes(size_t count, unsigned char mask = 255) {
    Bytes result(count);
    uint32_t state = 1;
    for (auto &byte : result) byte = next(state) >> 24 & mask;
    return result;
}

static std::vector<float> values() {
    std::vector<float> result(COUNT);
    uint32_t state = 1;
    for (auto &value : result) value = float(int32_t(next(state)) >> 12) / 65536;
    return result;
}

static lanecast_blocks blocks_of(lanecast_dtype code, lanecast_dtype scale, uint64_t rows, uint64_t columns) {
    lanecast_blocks blocks{};
    blocks.matrices = 2, blocks.rows = ROWS / 2, blocks.columns = COLUMNS;
    blocks.code = code, blocks.scale = scale, blocks.block_rows = rows, blocks.block_columns = columns;
    return blocks;
}

static lanecast_location locate(const lanecast_blocks &blocks, uint64_t first, size_t count) {
    lanecast_location location;
    CHECK(lanecast_locate(&blocks, first, count, &location) == LANECAST_OK);
    return location;
}

// In runs that split rows and blocks, with maxima that are not aligned.
static void in_three_steps(const lanecast_blocks &blocks, const Bytes &want_codes, const Bytes &want_scales) {
    const auto src = values();
    const size_t size = lanecast_dtype_size(blocks.scale), count = want_scales.size() / size, run = COUNT / 8;
    Bytes maxima(1 + 4 * count), codes(want_codes.size()), scales(want_scales.size());
    for (size_t first = 0; first < COUNT; first += run) {
        auto *own = (float *)&maxima[1 + 4 * locate(blocks, first, run).first_scale];
        CHECK(lanecast_raise_block_maxima(&blocks, first, run, &src[first], LANECAST_F32, own, nullptr) == LANECAST_OK);
    }
    CHECK(lanecast_choose_scales(&blocks, (float *)&maxima[1], count, LANECAST_F32, scales.data()) == LANECAST_OK);
    for (size_t first = 0; first < COUNT; first += run) {
        const auto at = locate(blocks, first, run);
        CHECK(lanecast_quantize_with_scales(&blocks, first, run, &src[first], LANECAST_F32, &scales[at.first_scale * size],
                                            &codes[at.first_code_byte], nullptr) == LANECAST_OK);
    }
    CHECK(codes == want_codes && scales == want_scales);
}

static void round_trip(const std::string &name, const lanecast_blocks &blocks) {
    const auto all = locate(blocks, 0, COUNT);
    const size_t size = lanecast_dtype_size(blocks.scale);
    Bytes codes = bytes(all.code_bytes), scales(all.scales * size, 0x3C), zeros = bytes(all.scales, 15);
    if (name != "table") {
        CHECK(lanecast_quantize(&blocks, 0, COUNT, values().data(), LANECAST_F32, codes.data(), scales.data(), nullptr) == LANECAST_OK);
        if (blocks.scale_rule != LANECAST_SCALE_RULE_SEARCH) in_three_steps(blocks, codes, scales);
    }
    lanecast_options options{};
    options.rounding = LANECAST_ROUNDING_TOWARD_ZERO, options.dst_endian = LANECAST_ENDIAN_BIG;
    auto dequantize = [&](size_t first, size_t count, Bytes &dst, lanecast_report *report) {
        const auto at = locate(blocks, first, count);
        CHECK(lanecast_dequantize(&blocks, first, count, &codes[at.first_code_byte], &scales[at.first_scale * size],
                                  name == "int4" ? &zeros[at.first_scale] : nullptr, &dst[2 * first], LANECAST_F16,
                                  &options, report) == LANECAST_OK);
    };
    Bytes halves(2 * COUNT), shared(2 * COUNT);
    lanecast_report report;
    dequantize(0, COUNT, halves, &report);
    std::vector<std::thread> threads;
    for (size_t part = 0; part < 4; part++) threads.emplace_back([&, part] { dequantize(part * COUNT / 4, COUNT / 4, shared, nullptr); });
    for (auto &thread : threads) thread.join();
    CHECK(shared == halves);
    print(name + " " + std::to_string(report.inexact), {codes, scales, halves});
}

static void encodings() {
    round_trip("fp8", blocks_of(LANECAST_F8E4M3, LANECAST_F32, 16, 64));
    round_trip("tensor", blocks_of(LANECAST_F8E5M2FNUZ, LANECAST_F64, LANECAST_WHOLE_AXIS, LANECAST_WHOLE_AXIS));
    auto blocks = blocks_of(LANECAST_F4X2, LANECAST_E8M0, 1, 32);
    blocks.scale_rule = LANECAST_SCALE_RULE_ROUND_UP;
    round_trip("mxfp4", blocks);
    blocks = blocks_of(LANECAST_F4X2, LANECAST_F8E4M3, 1, 16);
    blocks.scale_rule = LANECAST_SCALE_RULE_SEARCH, blocks.global_operation = LANECAST_GLOBAL_DIVIDE, blocks.global_scale = 192;
    round_trip("nvfp4", blocks);
    blocks = blocks_of(LANECAST_I8, LANECAST_BF16, 1, LANECAST_WHOLE_AXIS);
    blocks.global_operation = LANECAST_GLOBAL_MULTIPLY, blocks.global_scale = 0.3f;
    round_trip("int8", blocks);
    blocks = blocks_of(LANECAST_U8, LANECAST_F16, LANECAST_WHOLE_AXIS, 1);
    blocks.scale_endian = LANECAST_ENDIAN_BIG;
    round_trip("uint8", blocks);
    blocks = blocks_of(LANECAST_U4X2, LANECAST_F16, 1, 32);
    blocks.scale_rule = LANECAST_SCALE_RULE_SEARCH;
    round_trip("int4", blocks);
    blocks = blocks_of(LANECAST_TABLE, LANECAST_BF16, 1, 64);
    for (int code = 0; code < 16; code++) blocks.table[code] = code / 3.0f - 2;
    blocks.high_first = 1;
    round_trip("table", blocks);
}

static void transposes() {
    const auto src = values();
    for (lanecast_dtype to : {LANECAST_F16, LANECAST_BF16}) {
        lanecast_options options{};
        options.rounding = to == LANECAST_F16 ? LANECAST_ROUNDING_NEAREST_EVEN : LANECAST_ROUNDING_TOWARD_ZERO;
        Bytes dst(2 * COUNT);
        CHECK(lanecast_convert_transposed(src.data(), LANECAST_F32, COLUMNS, dst.data(), to, ROWS, ROWS, COLUMNS, &options) == LANECAST_OK);
        print(std::string("transposed ") + lanecast_dtype_name(to), {dst});

        // The last two columns, to an odd address and with a gap of three values.
        Bytes part(1 + 2 * (2 * ROWS + 3), 7), want(1, 7);
        CHECK(lanecast_convert_transposed(&src[COLUMNS - 2], LANECAST_F32, COLUMNS, &part[1], to, ROWS + 3, ROWS, 2, &options) == LANECAST_OK);
        want.insert(want.end(), dst.end() - 4 * ROWS, dst.end());
        want.insert(want.end() - 2 * ROWS, 6, 7);
        CHECK(part == want);
    }
}

static void samples() {
    constexpr size_t count = 2500;
    for (lanecast_dtype sample = LANECAST_I8; sample <= LANECAST_U24; sample++) for (lanecast_dtype to : {LANECAST_F32, LANECAST_F64}) {
        const size_t width = lanecast_dtype_size(to);
        const Bytes src = bytes(count * lanecast_dtype_size(sample));
        // 32-bit samples take the scale as a double, where Rust's typed call has only an f32.
        const bool keeps_doubles = to == LANECAST_F32 && lanecast_dtype_size(sample) == 4;
        const double scale = keeps_doubles ? 0.1f : 0.1, other = keeps_doubles ? 0.07f : 0.07;
        // Returns the floats in native order, and the samples that they give.
        auto there_and_back = [&](size_t shift, lanecast_endian order) {
            Bytes floats(shift + count * width), back(src.size());
            lanecast_options options{};
            options.src_endian = LANECAST_ENDIAN_BIG, options.dst_endian = order;
            CHECK(lanecast_decode_samples(src.data(), sample, &floats[shift], to, count, scale, 3, &options) == LANECAST_OK);
            options.src_endian = order, options.dst_endian = LANECAST_ENDIAN_LITTLE;
            CHECK(lanecast_encode_samples(&floats[shift], to, back.data(), sample, count, other, 3, &options) == LANECAST_OK);
            Bytes native(count * width);
            options.dst_endian = LANECAST_ENDIAN_NATIVE;
            CHECK(lanecast_convert(&floats[shift], to, native.data(), to, count, &options, nullptr) == LANECAST_OK);
            return std::pair(native, back);
        };
        const auto plain = there_and_back(0, LANECAST_ENDIAN_NATIVE);
        CHECK(there_and_back(1, LANECAST_ENDIAN_NATIVE) == plain && there_and_back(0, LANECAST_ENDIAN_BIG) == plain);
        print(std::string(lanecast_dtype_name(sample)) + " " + lanecast_dtype_name(to), {plain.first, plain.second});
    }
}

static void ggml() {
    constexpr size_t count = 3 * 512;
    const auto src = values();
    for (lanecast_ggml_type type : {2, 8, 12, 23}) {
        Bytes blocks(count / lanecast_ggml_block_values(type) * lanecast_ggml_block_bytes(type)), halves(2 * count);
        std::vector<float> importance(512);
        for (size_t at = 0; at < 512; at++) importance[at] = float(at % 7);
        CHECK(lanecast_ggml_quantize(src.data(), LANECAST_F32, blocks.data(), type, count, importance.data(), 512, nullptr) == LANECAST_OK);
        CHECK(lanecast_ggml_dequantize(blocks.data(), type, halves.data(), LANECAST_F16, count, nullptr) == LANECAST_OK);
        print("ggml " + std::to_string(type), {halves});
    }
    float floats[32] = {1e30f}, minus[32] = {-1};
    Bytes block(18, 7);
    CHECK(lanecast_ggml_quantize(floats, LANECAST_F32, block.data(), 2, 32, nullptr, 9, nullptr) == LANECAST_ERROR_VALUE);
    CHECK(lanecast_ggml_quantize(minus, LANECAST_F32, block.data(), 2, 32, minus, 32, nullptr) == LANECAST_ERROR_IMPORTANCE);
    CHECK(lanecast_ggml_quantize(minus, LANECAST_F32, block.data(), 39, 32, nullptr, 0, nullptr) == LANECAST_ERROR_DTYPE);
    CHECK(lanecast_ggml_dequantize(block.data(), 16, floats, LANECAST_F32, 0, nullptr) == LANECAST_ERROR_DTYPE);
    CHECK(lanecast_ggml_dequantize(block.data(), 2, floats, LANECAST_F32, 31, nullptr) == LANECAST_ERROR_SPLIT_BLOCK);
    CHECK(lanecast_ggml_dequantize(floats, 2, floats, LANECAST_F32, 32, nullptr) == LANECAST_ERROR_OVERLAP);
    CHECK(block == Bytes(18, 7) && floats[0] == 1e30f && lanecast_ggml_block_bytes(16) == 0);
}

static void refusals() {
    Bytes memory(3 * 4096, 7);
    unsigned char *a = &memory[0], *b = &memory[4096], *c = &memory[8192];
    const auto int4 = blocks_of(LANECAST_U4X2, LANECAST_F32, 1, 32);
    auto quantize = [&](lanecast_blocks blocks, uint64_t first = 0, size_t count = COLUMNS) {
        return lanecast_quantize(&blocks, first, count, a, LANECAST_F32, b, c, nullptr);
    };
    auto with = [&](auto field, auto value) {
        auto blocks = int4;
        blocks.*field = value;
        return quantize(blocks);
    };
    using B = lanecast_blocks;
    CHECK(with(&B::code, LANECAST_F16) == LANECAST_ERROR_DTYPE && with(&B::code, LANECAST_TABLE) == LANECAST_ERROR_DTYPE);
    CHECK(with(&B::scale, LANECAST_U8) == LANECAST_ERROR_DTYPE && with(&B::matrices, UINT64_MAX) == LANECAST_ERROR_SIZE);
    CHECK(with(&B::block_rows, 0u) == LANECAST_ERROR_BLOCK && with(&B::block_columns, 3u) == LANECAST_ERROR_BLOCK);
    for (auto field : {&B::scale_endian, &B::scale_rule, &B::global_operation}) CHECK(with(field, 3u) == LANECAST_ERROR_OPTION);
    CHECK(with(&B::global_operation, LANECAST_GLOBAL_DIVIDE) == LANECAST_ERROR_GLOBAL_SCALE);
    CHECK(quantize(int4, COUNT - 32) == LANECAST_ERROR_RANGE && quantize(int4, UINT64_MAX - 1) == LANECAST_ERROR_RANGE);
    CHECK(quantize(int4, 1) == LANECAST_ERROR_RANGE && quantize(int4, 2) == LANECAST_ERROR_SPLIT_BLOCK);
    auto fp8 = blocks_of(LANECAST_F8E4M3, LANECAST_F32, 1, 32);
    CHECK(lanecast_dequantize(&fp8, 0, 32, a, a, a, b, LANECAST_F32, nullptr, nullptr) == LANECAST_ERROR_ZEROS);
    fp8.scale_rule = LANECAST_SCALE_RULE_SEARCH;
    CHECK(quantize(fp8) == LANECAST_ERROR_SEARCH && lanecast_choose_scales(&fp8, (float *)a, 1, LANECAST_F32, b) == LANECAST_ERROR_SEARCH);
    fp8.reserved[14] = 1;
    CHECK(quantize(fp8) == LANECAST_ERROR_RESERVED);

    CHECK(lanecast_locate(&int4, 0, 0, nullptr) == LANECAST_ERROR_NULL);
    CHECK(lanecast_quantize(nullptr, 0, 0, a, LANECAST_F32, b, c, nullptr) == LANECAST_ERROR_NULL);
    CHECK(lanecast_quantize(&int4, 0, 32, a, LANECAST_F32, b, b + 15, nullptr) == LANECAST_ERROR_OVERLAP);
    CHECK(lanecast_dequantize(&int4, 0, 32, a, nullptr, nullptr, b, LANECAST_F32, nullptr, nullptr) == LANECAST_ERROR_NULL);
    CHECK(lanecast_dequantize(&int4, 0, 32, a, a, b + 127, b, LANECAST_F32, nullptr, nullptr) == LANECAST_ERROR_OVERLAP);
    CHECK(lanecast_raise_block_maxima(&int4, 0, 32, a, LANECAST_F32, (float *)(a + 124), nullptr) == LANECAST_ERROR_OVERLAP);
    CHECK(lanecast_quantize_with_scales(&int4, 0, 32, a, LANECAST_F32, b, b + 3, nullptr) == LANECAST_ERROR_OVERLAP);

    auto transpose = [&](void *dst, size_t src_stride, size_t dst_stride) {
        return lanecast_convert_transposed(a, LANECAST_F32, src_stride, dst, LANECAST_F16, dst_stride, 3, 2, nullptr);
    };
    CHECK(transpose(b, 2, 2) == LANECAST_ERROR_STRIDE && transpose(a + 23, 2, 3) == LANECAST_ERROR_OVERLAP);
    CHECK(transpose(b, SIZE_MAX / 2, 3) == LANECAST_ERROR_SIZE && transpose(nullptr, 2, 3) == LANECAST_ERROR_NULL);
    CHECK(lanecast_decode_samples(a, LANECAST_I16, b, LANECAST_F16, 1, 1, 0, nullptr) == LANECAST_ERROR_DTYPE);
    CHECK(lanecast_encode_samples(a, LANECAST_F32, b, LANECAST_U4X2, 1, 1, 0, nullptr) == LANECAST_ERROR_DTYPE);
    CHECK(lanecast_decode_samples(a, LANECAST_I24, a + 5, LANECAST_F32, 2, 1, 0, nullptr) == LANECAST_ERROR_OVERLAP);
    CHECK(lanecast_convert(a, LANECAST_I8, b, LANECAST_F32, 1, nullptr, nullptr) == LANECAST_ERROR_DTYPE);
    CHECK(memory == Bytes(3 * 4096, 7));

    // Nothing is needed for no values.
    CHECK(lanecast_quantize(&int4, COUNT, 0, nullptr, LANECAST_F32, nullptr, nullptr, nullptr) == LANECAST_OK);
    CHECK(lanecast_dequantize(&int4, 0, 0, nullptr, nullptr, nullptr, nullptr, LANECAST_F32, nullptr, nullptr) == LANECAST_OK);
    CHECK(lanecast_convert_transposed(nullptr, LANECAST_F32, 0, nullptr, LANECAST_F16, 0, 0, 5, nullptr) == LANECAST_OK);
    CHECK(lanecast_encode_samples(nullptr, LANECAST_F64, nullptr, LANECAST_I24, 0, 1, 0, nullptr) == LANECAST_OK);

    std::set<std::string> messages;
    for (lanecast_status status = 0; status < 50; status++) messages.insert(lanecast_status_message(status));
    CHECK(messages.size() == 20 && lanecast_dtype_size(9) == 0 && lanecast_dtype_name(9) == nullptr);
}

int main() {
    const std::string best = lanecast_backend();
    std::string backends, first;
    for (size_t index = 0; const char *name = lanecast_available_backend(index); index++) {
        CHECK(lanecast_set_backend(name) == LANECAST_OK && std::strcmp(lanecast_backend(), name) == 0);
        printed.clear();
        encodings();
        transposes();
        samples();
        ggml();
        if (index == 0) first = printed;
        CHECK(printed == first);
        backends += name + std::string("\n");
    }
    CHECK(lanecast_set_backend("scalar") == LANECAST_OK && lanecast_set_backend("none") == LANECAST_ERROR_BACKEND);
    CHECK(lanecast_backend() == std::string("scalar"));
    CHECK(lanecast_set_backend(nullptr) == LANECAST_OK && lanecast_backend() == best);
    refusals();

    std::printf("%s", first.c_str());
    for (lanecast_dtype dtype = LANECAST_F64; dtype <= LANECAST_F8E5M2FNUZ; dtype++) {
        std::printf("%s %u\n", lanecast_dtype_name(dtype), unsigned(lanecast_dtype_size(dtype)));
    }
    CHECK(lanecast_version() == LANECAST_VERSION);
    std::printf("%s%d.%d.%d\n", backends.c_str(), LANECAST_VERSION_MAJOR, LANECAST_VERSION_MINOR, LANECAST_VERSION_PATCH);
}
