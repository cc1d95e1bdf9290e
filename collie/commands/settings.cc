#include "commands/settings.h"

#include <algorithm>

#include "admin.pb.h"
#include "output/console.h"
#include "output/table.h"
#include "session.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"
#include "words.h"

namespace sheepfold::collie {
namespace {

namespace pb = admin::pb;
using Kind = Parameter::Kind;
using Unit = Setting::Unit;

constexpr Parameter kAnyKey{Kind::optional, "KEY", "The setting to show (default: all)"};
constexpr Parameter kSettingKey{Kind::required, "KEY", "A setting that 'collie cluster get' lists"};
constexpr Parameter kSettingValue{Kind::required, "VALUE",
                                  "A time such as 90 or 2h, or for a rate a size such as 50M", "", true};

Result<const Setting*> setting_named(std::string_view typed) {
    std::string key = keyword(typed);
    std::ranges::replace(key, '_', '-');
    if (const Setting* setting = find_setting(key)) return setting;
    std::vector<std::string> keys;
    keys.reserve(kSettings.size());
    for (const Setting& setting : kSettings) keys.emplace_back(setting.key);
    return fail(Code::invalid, "there is no setting {}; choose from {}", quoted_text(typed), joined(keys));
}

Result<std::uint64_t> parse_value(const Setting& setting, const std::string& typed) {
    std::string word = keyword(typed);
    if (setting.unit == Unit::seconds) return parse_time(typed, 0, setting.max);
    if (setting.unit == Unit::bytes_a_second) {
        if (word.ends_with("/s")) word.resize(word.size() - 2);
        return parse_size(word, 0, setting.max);
    }
    if (word == "enable" || word == "on" || word == "true" || word == "yes" || word == "1") return 1;
    if (word == "disable" || word == "off" || word == "false" || word == "no" || word == "0") return 0;
    return fail(Code::invalid, "{} is neither on nor off", quoted_text(typed));
}

std::string shown_value(const Setting& setting, std::uint64_t value) {
    if (setting.unit == Unit::on_or_off) return value == 0 ? "off" : "on";
    return setting.unit == Unit::seconds ? format_time(value) : format_size(value) + "/s";
}

Result<Report> get(Session& session, const Arguments& arguments) {
    const auto only = arguments.has(kAnyKey) ? setting_named(arguments.text(kAnyKey)) : nullptr;
    if (!only) return pass_on(only);
    const auto current = session.ask<pb::Settings>(wire::Method::cluster_settings);
    if (!current) return pass_on(current);

    const bool raw = arguments.has(kRaw);
    Table table(raw, {{"Setting"}, {"Value", Table::Align::right}, {"Meaning"}});
    Json values;
    std::string lines;
    for (const auto& entry : current->settings()) {
        const Setting* setting = find_setting(entry.key());
        if (*only != nullptr && setting != *only) continue;
        values.set(entry.key(), entry.value());
        lines += *only != nullptr ? fmt::format("{}\n", entry.value())
                                  : fmt::format("{} {}\n", entry.key(), entry.value());
        if (setting != nullptr)
            table.add({entry.key(), shown_value(*setting, entry.value()), std::string(setting->meaning)});
    }
    return Report{.text = raw || *only != nullptr ? lines : table.text(),
                  .json = Json().set("settings", values)};
}

Result<Report> set(Session& session, const Arguments& arguments) {
    const auto setting = setting_named(arguments.text(kSettingKey));
    if (!setting) return pass_on(setting);
    return change_setting(session, **setting, arguments.text(kSettingValue));
}

}  // namespace

Result<Report> change_setting(Session& session, const Setting& setting, const std::string& value) {
    const auto parsed = parse_value(setting, value);
    if (!parsed) return fail(Code::invalid, "{}: {}", setting.key, parsed.error().message);
    pb::Settings request;
    auto& change = *request.add_settings();
    change.set_key(std::string(setting.key));
    change.set_value(*parsed);
    const auto done = session.ask<pb::Settings>(wire::Method::cluster_settings, wire::to_message(request));
    if (!done) return pass_on(done);
    return Report{
        .text = is_watched() ? fmt::format("{} is {}\n", setting.key, shown_value(setting, *parsed)) : "",
        .json = Json().set("settings", Json().set(change.key(), *parsed))};
}

Command get_command() {
    return {"get", "Show settings", {&kAnyKey}, get};
}

Command set_command() {
    return {"set", "Change a setting", {&kSettingKey, &kSettingValue}, set};
}

}  // namespace sheepfold::collie
