#pragma once

#include "catalog.pb.h"
#include "control/catalog/change.h"

namespace sheepfold::catalog {

pb::Safekeeping to_proto(const Safekeeping& safekeeping);
Safekeeping from_proto(const pb::Safekeeping& in);
pb::Hold to_proto(const Hold& hold);
Hold from_proto(const pb::Hold& in);
pb::Schedule to_proto(const Schedule& schedule);
Schedule from_proto(const pb::Schedule& in);
/// Whether its numbers are in range, which `from_proto` takes for granted.
bool is_sound(const pb::Safekeeping& in);
bool is_sound(const pb::SafekeepingOrder& in);

/// Fields of one name travel alike in every kind of action. Those of level 1 get no byte from this.
template <typename Fields>
void put_safekeeping(const Fields& in, pb::Change& change) {
    pb::SafekeepingOrder out;
    if constexpr (requires { in.safekeeping; }) *out.mutable_marks() = catalog::to_proto(in.safekeeping);
    if constexpr (requires { in.keeper; }) *out.mutable_hold() = catalog::to_proto(Hold{.keeper = in.keeper});
    if constexpr (requires { in.hold; }) *out.mutable_hold() = catalog::to_proto(in.hold);
    if constexpr (requires { in.schedule; }) *out.mutable_schedule() = catalog::to_proto(in.schedule);
    if constexpr (requires { in.partial; })
        *out.mutable_marks() = catalog::to_proto(Safekeeping{.partial = in.partial});
    if constexpr (requires { in.follows; }) out.set_follows(in.follows.value);
    if constexpr (requires { in.term; }) out.set_term(in.term);
    if constexpr (requires { in.is_copy; }) out.set_is_copy(in.is_copy);
    if constexpr (requires { in.imports; }) out.set_imports(in.imports);
    if constexpr (requires { in.branches; }) out.set_branches(in.branches);
    if (out.ByteSizeLong() > 0) *change.mutable_safekeeping() = std::move(out);
}

template <typename Fields>
void take_safekeeping(const pb::Change& change, Fields& out) {
    [[maybe_unused]] const pb::SafekeepingOrder& in = change.safekeeping();
    if constexpr (requires { out.safekeeping; }) out.safekeeping = catalog::from_proto(in.marks());
    if constexpr (requires { out.keeper; }) out.keeper = catalog::from_proto(in.hold()).keeper;
    if constexpr (requires { out.hold; }) out.hold = catalog::from_proto(in.hold());
    if constexpr (requires { out.schedule; }) out.schedule = catalog::from_proto(in.schedule());
    if constexpr (requires { out.partial; })
        out.partial = catalog::from_proto(in.marks()).partial.value_or(Partial());
    if constexpr (requires { out.follows; }) out.follows = VdiId(in.follows());
    if constexpr (requires { out.term; }) out.term = in.term();
    if constexpr (requires { out.is_copy; }) out.is_copy = in.is_copy();
    if constexpr (requires { out.imports; }) out.imports = in.imports();
    if constexpr (requires { out.branches; }) out.branches = in.branches();
}

}  // namespace sheepfold::catalog
