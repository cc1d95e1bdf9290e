#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace sheepfold::collie {

/// A JSON value under construction. It keeps the JSON library, which is slow to compile, in one file.
class Json {
public:
    /// An empty object.
    Json();
    Json(const std::string& text);
    Json(const char* text) : Json(std::string(text)) {}
    Json(bool flag);
    Json(std::int64_t number);
    Json(std::uint64_t number);
    Json(std::uint32_t number) : Json(std::uint64_t{number}) {}

    static Json array();
    template <typename Items>
    static Json array_of(const Items& items) {
        Json list = array();
        for (const auto& item : items) list.append(item);
        return list;
    }

    Json& set(const std::string& key, const Json& value);
    void append(const Json& value);
    [[nodiscard]] std::string text() const;

private:
    struct Value;

    /// Copies share it.
    std::shared_ptr<Value> value_;
};

}  // namespace sheepfold::collie
