// From what the operator asks for to the pools that keep it.

#include "control/catalog/actions.h"

namespace sheepfold::catalog {
namespace {

/// `wanted` lacks its id.
Result<PoolId> find_or_add_pool(Catalog& catalog, Redundancy wanted) {
    const bool is_plain = !wanted.code && wanted.disk_class.empty();
    wanted.id = pool_numbered(is_plain ? wanted.copies : kMaxCopies + 1);
    for (const auto& [id, known] : catalog.redundancies) {
        if (known.copies == wanted.copies && known.code == wanted.code &&
            known.disk_class == wanted.disk_class)
            return id;
        if (!is_plain) wanted.id = std::max(wanted.id, pool_numbered(id.value + 1U));
    }
    if (wanted.id.value > kMaxCopies + kMaxOtherPools) {
        return fail(Code::full, "a cluster has at most {} combinations of a class with copies or a code",
                    kMaxOtherPools);
    }
    catalog.redundancies.emplace(wanted.id, wanted);
    return wanted.id;
}

}  // namespace

Result<> check_copies(unsigned copies, unsigned min_copies) {
    if (copies < 1 || copies > kMaxCopies)
        return fail(Code::invalid, "copies must be from 1 to {}", kMaxCopies);
    if (min_copies < 1 || min_copies > copies) {
        return fail(Code::invalid, "min-copies must be from 1 to {}, the number of copies", copies);
    }
    return {};
}

Result<Layout> Layout::changed(unsigned new_copies, const StorageWish& wish) const {
    Layout next = *this;
    if (wish.has_code()) {
        const auto asked = ErasureCode::of(wish.data, wish.parity);
        if (!asked) return pass_on(asked);
        next.code = *asked;
        next.copies = asked->parity + 1U;
    } else if (new_copies != 0) {
        next.code = {};
        next.copies = new_copies;
    }
    if (auto checked = check_copies(next.copies, 1); !checked) return pass_on(checked);
    if (wish.write_class && !next.code)
        return fail(Code::invalid, "only a coded VDI can take its writes on another class; use --class");
    next.disk_class = wish.disk_class.value_or(disk_class);
    const bool stays_apart = next.code && write_class != disk_class;
    next.write_class = wish.write_class.value_or(stays_apart ? write_class : next.disk_class);
    if (!is_disk_class(next.disk_class) || !is_disk_class(next.write_class))
        return fail(Code::invalid, "that is no name of a class");
    return next;
}

Layout Catalog::layout_of(const Scheme& scheme) const {
    if (!scheme) return {};
    return {.copies = scheme.copies,
            .code = scheme.code,
            .disk_class = redundancies.at(scheme.final_pool()).disk_class,
            .write_class = redundancies.at(scheme.pool).disk_class};
}

bool Catalog::has_pools_of(const Scheme& scheme) const {
    const auto has = [this](PoolId pool, unsigned copies, ErasureCode code) {
        const auto found = redundancies.find(pool);
        return found != redundancies.end() && found->second.copies == copies && found->second.code == code;
    };
    return has(scheme.pool, scheme.copies, {}) &&
           (!scheme.code || has(scheme.fragments, scheme.code.fragments(), scheme.code));
}

ErasureCode Catalog::code_of(PoolId pool) const {
    if (pool.value <= kMaxCopies) return {};
    const auto found = redundancies.find(pool);
    return found == redundancies.end() ? ErasureCode() : found->second.code;
}

unsigned Catalog::min_copies_for(unsigned copies) const {
    for (const auto& [id, known] : redundancies) {
        if (!known.code && known.copies == copies) return known.min_copies;
    }
    if (level < kLevel2) return default_min_copies(copies);
    // More copies than the cluster's default never make a write less safe.
    const unsigned usual =
        copies > default_scheme.copies ? redundancies.at(default_scheme.pool).min_copies : 1;
    return std::max(default_min_copies(copies), usual);
}

Result<Scheme> add_scheme(Catalog& catalog, const Layout& layout, unsigned min_copies, Epoch since) {
    Scheme scheme{.copies = static_cast<std::uint8_t>(layout.copies), .code = layout.code};
    auto pool = find_or_add_pool(catalog, {.copies = scheme.copies,
                                           .min_copies = static_cast<std::uint8_t>(min_copies),
                                           .since = since,
                                           .disk_class = layout.write_class});
    if (!pool) return pass_on(pool);
    scheme.pool = *pool;
    if (!layout.code) return scheme;
    pool = find_or_add_pool(catalog, {.copies = static_cast<std::uint8_t>(layout.code.fragments()),
                                      .min_copies = layout.code.data,
                                      .since = since,
                                      .code = layout.code,
                                      .disk_class = layout.disk_class});
    if (!pool) return pass_on(pool);
    scheme.fragments = *pool;
    return scheme;
}

Result<Scheme> change_scheme(Catalog& catalog, Scheme base, unsigned copies, const StorageWish& wish) {
    const auto layout = catalog.layout_of(base).changed(copies, wish);
    if (!layout) return pass_on(layout);
    return add_scheme(catalog, *layout, catalog.min_copies_for(layout->copies), catalog.position.epoch);
}

}  // namespace sheepfold::catalog
