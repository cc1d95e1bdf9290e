#include "control/membership/storage.h"

#include "control/membership/codec.h"
#include "proto/convert.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::membership {
namespace {

constexpr std::string_view kIdentityKey = "i";
constexpr std::string_view kBallotKey = "b";
constexpr std::string_view kRecordPrefix = "e";

Result<> read_identity(const Row& row, Stored& stored) {
    const auto identity = wire::parse<pb::Identity>(row.value);
    if (!identity) return pass_on(identity);
    stored.level = Level(identity->format_version());
    if (!stored.level || stored.level > kHighestLevel) {
        return fail(Code::failed,
                    "the epoch log has format version {}; this sheep reads only versions up to {}",
                    stored.level.value, kHighestLevel.value);
    }
    stored.node = NodeId(from_proto(identity->node()));
    stored.incarnation = Incarnation(identity->incarnation());
    return {};
}

Result<> read_record(const Row& row, Stored& stored) {
    auto record = decode_record(row.value);
    if (!record) return pass_on(record);
    return stored.log.append(std::move(*record));
}

Result<> read_ballot(const Row& row, Stored& stored) {
    const auto ballot = wire::parse<pb::Ballot>(row.value);
    if (!ballot) return pass_on(ballot);
    if (Epoch(ballot->epoch()) == stored.log.epoch().next()) {
        stored.ballot = {
            .round = ballot->round(), .adopted_in = ballot->adopted_in(), .estimate = ballot->estimate()};
    }
    return {};
}

}  // namespace

Task<Result<Stored>> load(KeyValue& table) {
    using Reader = Result<> (*)(const Row&, Stored&);
    static constexpr std::array<std::pair<std::string_view, Reader>, 3> kReaders{
        {{kIdentityKey, read_identity}, {kRecordPrefix, read_record}, {kBallotKey, read_ballot}}};
    Stored stored;
    for (const auto& reader : kReaders) {
        const auto visit = [&](const Row& row) { return reader.second(row, stored); };
        auto read = co_await for_each_row(table, std::string(reader.first), visit);
        if (!read) co_return pass_on(read);
    }

    auto catalog = co_await catalog::Archive::load(table);
    if (!catalog) co_return pass_on(catalog);
    if (catalog->held->position.epoch != stored.log.epoch()) {
        co_return fail(Code::corrupt, "the stored catalog does not belong to the latest epoch record");
    }
    stored.catalog = std::move(*catalog);
    co_return stored;
}

RowChange identity_row(NodeId node, Incarnation incarnation, Level level) {
    pb::Identity identity;
    identity.set_format_version(level.value);
    *identity.mutable_node() = to_proto(node);
    identity.set_incarnation(incarnation.value);
    return {std::string(kIdentityKey), identity.SerializeAsString()};
}

RowChange record_row(const SealedRecord& record) {
    return {Encoder().raw(kRecordPrefix).put(record.number).take(), record.bytes};
}

RowChange ballot_row(Epoch about, const Consensus::Ballot& ballot) {
    pb::Ballot out;
    out.set_epoch(about.value);
    out.set_round(ballot.round);
    out.set_adopted_in(ballot.adopted_in);
    out.set_estimate(ballot.estimate);
    return {std::string(kBallotKey), out.SerializeAsString()};
}

}  // namespace sheepfold::membership
