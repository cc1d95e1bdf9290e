#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sheepfold/async/task.h"
#include "sheepfold/base/error.h"

namespace sheepfold {

struct Row {
    std::string key;
    std::string value;
};

struct RowChange {
    std::string key;
    /// None deletes the row.
    std::optional<std::string> value;
    /// Deletes all rows whose keys begin with `key`, whose last byte must be below 0xff.
    bool whole_prefix = false;

    static RowChange drop_all(std::string prefix) { return {.key = std::move(prefix), .whole_prefix = true}; }
};

using Batch = std::vector<RowChange>;

/// For tables that are kept in memory.
inline void apply_to(std::map<std::string, std::string>& rows, Batch batch) {
    for (RowChange& change : batch) {
        if (change.whole_prefix) {
            std::erase_if(rows, [&change](const auto& row) { return row.first.starts_with(change.key); });
        } else if (change.value) {
            rows[change.key] = std::move(*change.value);
        } else {
            rows.erase(change.key);
        }
    }
}

/// The seam for an ordered, durable table.
class KeyValue {
public:
    virtual ~KeyValue() = default;
    virtual Task<Result<std::vector<std::optional<std::string>>>> get(std::vector<std::string> keys) = 0;
    /// Up to `limit` rows whose keys begin with `prefix` and sort after `after`, in order.
    virtual Task<Result<std::vector<Row>>> scan(std::string prefix, std::string after, std::size_t limit) = 0;
    /// Atomic, and durable on return. After a failure the outcome is unknown and the table is unusable.
    virtual Task<Result<>> write(Batch batch) = 0;
};

/// Calls `visit`, which returns a Result<>, for each row under `prefix`, holding few rows at a time.
template <typename Visitor>
Task<Result<>> for_each_row(KeyValue& table, std::string prefix, Visitor& visit) {
    constexpr std::size_t kRowsAtOnce = 4096;
    std::string after;
    while (true) {
        auto rows = co_await table.scan(prefix, after, kRowsAtOnce);
        if (!rows) co_return pass_on(rows);
        for (const Row& row : *rows) {
            if (auto visited = visit(row); !visited) co_return visited;
        }
        if (rows->size() < kRowsAtOnce) co_return {};
        after = rows->back().key;
    }
}

}  // namespace sheepfold
