#include "control/membership/cluster.h"

namespace sheepfold::membership {

Task<Result<std::shared_ptr<const catalog::Catalog>>> ViewSource::current_catalog(Condition& changed) const {
    const Instant deadline = now() + kCatalogPatience;
    std::shared_ptr<const catalog::Catalog> first_seen;
    while (true) {
        if (has_lease()) {
            // A change that was on its way at the first look is the only one that can have been confirmed.
            if (view().catalog_is_current || (first_seen && first_seen != view().catalog))
                co_return view().catalog;
            first_seen = view().catalog;
        }
        if (now() >= deadline) co_return fail(Code::unavailable, "the cluster does not serve");
        co_await changed.wait_until(deadline);
    }
}

}  // namespace sheepfold::membership
