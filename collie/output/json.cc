#include "output/json.h"

#include <nlohmann/json.hpp>

namespace sheepfold::collie {

struct Json::Value {
    nlohmann::ordered_json tree = nlohmann::ordered_json::object();
};

Json::Json() : value_(std::make_shared<Value>()) {}

Json::Json(const std::string& text) : Json() {
    value_->tree = text;
}

Json::Json(bool flag) : Json() {
    value_->tree = flag;
}

Json::Json(std::int64_t number) : Json() {
    value_->tree = number;
}

Json::Json(std::uint64_t number) : Json() {
    value_->tree = number;
}

Json Json::array() {
    Json list;
    list.value_->tree = nlohmann::ordered_json::array();
    return list;
}

Json& Json::set(const std::string& key, const Json& value) {
    value_->tree[key] = value.value_->tree;
    return *this;
}

void Json::append(const Json& value) {
    value_->tree.push_back(value.value_->tree);
}

std::string Json::text() const {
    return value_->tree.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace sheepfold::collie
