#pragma once

#include <map>
#include <string>

#include "sheepfold/io/key_value.h"
#include "sim/world/drive.h"

namespace sheepfold::sim {

/// A table whose calls take effect some time before they return. Writes keep their order; reads may pass
/// them.
class SimTable final : public KeyValue {
public:
    using Rows = std::map<std::string, std::string>;

    explicit SimTable(Drive& drive) : drive_(drive) {}

    Task<Result<std::vector<std::optional<std::string>>>> get(std::vector<std::string> keys) override;
    Task<Result<std::vector<Row>>> scan(std::string prefix, std::string after, std::size_t limit) override;
    Task<Result<>> write(Batch batch) override;

    void reopen();
    Rows& rows() { return rows_; }
    [[nodiscard]] const Rows& rows() const { return rows_; }

private:
    Drive& drive_;
    Rows rows_;
    Instant busy_until_;
    Result<> health_;
};

}  // namespace sheepfold::sim
