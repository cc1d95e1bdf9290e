#include "coding/reed_solomon.h"

#include <isa-l/erasure_code.h>

#include <array>
#include <vector>

#include "sheepfold/base/invariant.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::coding {
namespace {

constexpr std::size_t kMostFragments = kMaxDataFragments + kMaxParityFragments;
/// Of ISA-L, for each coefficient.
constexpr std::size_t kTableBytes = 32;

using Matrix = std::array<unsigned char, kMostFragments * kMaxDataFragments>;

std::array<unsigned char*, kMostFragments> pointers_to(std::span<const Part> parts) {
    std::array<unsigned char*, kMostFragments> pointers{};
    for (std::size_t i = 0; i < parts.size(); ++i)
        pointers.at(i) = reinterpret_cast<unsigned char*>(parts[i].bytes);
    return pointers;
}

}  // namespace

void derive(ErasureCode code, std::span<const Part> known, std::span<const Part> wanted, std::size_t length) {
    const std::size_t data = code.data;
    INVARIANT(known.size() == data && !wanted.empty());
    // Every choice of rows from a Cauchy matrix can be inverted, which is not so for ISA-L's other kind.
    Matrix generator{};
    gf_gen_cauchy1_matrix(generator.data(), static_cast<int>(code.fragments()), code.data);
    Matrix chosen{};
    for (std::size_t i = 0; i < data; ++i)
        std::copy_n(&generator.at(known[i].position * data), data, &chosen.at(i * data));
    Matrix inverse{};
    const int singular = gf_invert_matrix(chosen.data(), inverse.data(), code.data);
    INVARIANT(singular == 0);

    Matrix coefficients{};
    for (std::size_t row = 0; row < wanted.size(); ++row) {
        for (std::size_t column = 0; column < data; ++column) {
            for (std::size_t i = 0; i < data; ++i)
                coefficients.at(row * data + column) ^=
                    gf_mul(generator.at(wanted[row].position * data + i), inverse.at(i * data + column));
        }
    }
    std::vector<unsigned char> tables(kTableBytes * data * wanted.size());
    const auto rows = static_cast<int>(wanted.size());
    ec_init_tables(code.data, rows, coefficients.data(), tables.data());
    ec_encode_data(static_cast<int>(length), code.data, rows, tables.data(), pointers_to(known).data(),
                   pointers_to(wanted).data());
}

}  // namespace sheepfold::coding
