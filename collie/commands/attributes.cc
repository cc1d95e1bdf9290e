#include "commands/vdi.h"
#include "output/console.h"
#include "output/table.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;

constexpr Parameter kKey{Kind::required, "KEY", "The attribute's name"};
constexpr Parameter kValue{Kind::optional, "VALUE", "Its value (default: what stdin has)"};
constexpr Parameter kExclusive{Kind::flag, "-x,--exclusive", "Fail with exit code 3 if it is already set"};
constexpr Parameter kDelete{Kind::flag, "-d,--delete", "Delete it"};

pb::Attribute named_attribute(const Arguments& arguments) {
    pb::Attribute attribute;
    attribute.set_name(arguments.text(kVdiName));
    attribute.set_key(arguments.text(kKey));
    return attribute;
}

Result<Report> setattr(Session& session, const Arguments& arguments) {
    pb::Attribute attribute = named_attribute(arguments);
    attribute.set_exclusive(arguments.has(kExclusive));
    if (arguments.has(kDelete)) {
        if (arguments.has(kValue) || attribute.exclusive())
            return fail(Code::invalid, "-d takes neither a VALUE nor -x");
    } else if (arguments.has(kValue)) {
        attribute.set_value(arguments.text(kValue));
    } else {
        // One byte more than fits is enough for the sheep to refuse it.
        std::string value(kMaxAttributeBytes + 1, '\0');
        const auto count = read_input(as_writable_bytes(value));
        if (!count) return pass_on(count);
        attribute.set_value(value.substr(0, *count));
    }
    const auto done =
        session.call(wire::Method::vdi_setattr, wire::to_message(attribute), session.deadline());
    if (!done) return pass_on(done);
    return Report{.json = Json().set("name", attribute.name()).set("key", attribute.key())};
}

Result<Report> getattr(Session& session, const Arguments& arguments) {
    const auto found =
        session.ask<pb::Attribute>(wire::Method::vdi_getattr, wire::to_message(named_attribute(arguments)));
    if (!found) return pass_on(found);
    const bool ends_line = is_watched() && !found->value().ends_with('\n');
    return Report{
        .text = found->value() + (ends_line ? "\n" : ""),
        .json = Json().set("name", found->name()).set("key", found->key()).set("value", found->value())};
}

Result<Report> listattr(Session& session, const Arguments& arguments) {
    constexpr std::size_t kShownBytes = 60;
    pb::VdiName request;
    request.set_name(arguments.text(kVdiName));
    const auto list = session.ask<pb::AttributeList>(wire::Method::vdi_listattr, wire::to_message(request));
    if (!list) return pass_on(list);
    std::vector<Table::Column> columns{{"Key"}, {"Size", kRight}};
    if (!arguments.has(kRaw)) columns.push_back({"Value"});
    Table table(arguments.has(kRaw), columns);
    Json attributes = Json::array();
    for (const pb::Attribute& attribute : list->attributes()) {
        const std::string& value = attribute.value();
        std::vector<std::string> cells{attribute.key(), table.size_cell(value.size())};
        if (!arguments.has(kRaw))
            cells.push_back(quoted_text(value.substr(0, kShownBytes)) +
                            (value.size() > kShownBytes ? "..." : ""));
        table.add(std::move(cells));
        attributes.append(Json().set("key", attribute.key()).set("size", value.size()).set("value", value));
    }
    return Report{.text = table.text(),
                  .json = Json().set("name", request.name()).set("attributes", attributes)};
}

}  // namespace

Command listattr_command() {
    return {"listattr", "Show the attributes of a VDI", {&kVdiName}, listattr};
}

Command setattr_command() {
    return {"setattr",
            "Set or delete an attribute of a VDI",
            {&kVdiName, &kKey, &kValue, &kExclusive, &kDelete},
            setattr};
}

Command getattr_command() {
    return {"getattr", "Print an attribute's value", {&kVdiName, &kKey}, getattr};
}

}  // namespace sheepfold::collie
