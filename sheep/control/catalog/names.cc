#include "control/catalog/names.h"

#include <google/protobuf/stubs/common.h>

#include "sheepfold/base/units.h"

namespace sheepfold::catalog {
namespace {

bool has_control_character(std::string_view name) {
    for (std::size_t i = 0; i < name.size(); ++i) {
        const auto byte = static_cast<unsigned char>(name[i]);
        const bool c1 = i > 0 && name[i - 1] == '\xc2' && byte < 0xa0;
        if (byte < 0x20 || byte == 0x7f || c1) return true;
    }
    return false;
}

}  // namespace

Result<> check_text(std::string_view what, const std::string& text) {
    if (text.empty() || text.size() > kMaxNameBytes) {
        return fail(Code::invalid, "{} must have 1 to {} bytes; this one has {}", what, kMaxNameBytes,
                    text.size());
    }
    if (!google::protobuf::internal::IsStructurallyValidUTF8(text) || has_control_character(text)) {
        return fail(Code::invalid, "{} must be UTF-8 text without control characters", what);
    }
    return {};
}

Result<> check_name(std::string_view what, const std::string& name) {
    if (name.contains('@')) return fail(Code::invalid, "{} cannot contain '@', which marks a snapshot", what);
    return check_text(what, name);
}

Result<> check_name_free(const Catalog& catalog, const std::string& full_name) {
    if (!catalog.has_name(full_name)) return {};
    return fail(Code::exists, "a {} named {} already exists{}", full_name.contains('@') ? "snapshot" : "VDI",
                quoted_text(full_name),
                catalog.find(full_name).value()->former_vdi ? ", of a VDI that has been deleted" : "");
}

}  // namespace sheepfold::catalog
