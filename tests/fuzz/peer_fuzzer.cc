// Any bytes go to each parser of what sheep send, or as requests to a simulated sheep that serves.
#include <array>

#include "control/catalog/catch_up.h"
#include "control/catalog/codec.h"
#include "control/catalog/whole.h"
#include "control/membership/codec.h"
#include "fuzzer.h"
#include "protocol/data_messages.h"
#include "sim/cluster/client.h"
#include "sim/cluster/cluster.h"

namespace sheepfold::fuzz {
namespace {

void parse_data_message(const wire::Message& message, std::uint32_t blocks) {
    (void)wire::decode_hello(message.head);
    (void)wire::decode_header(message.head);
    (void)protocol::decode_prepare(message);
    (void)protocol::decode_receipt(message);
    (void)protocol::decode_findings(message, blocks + 1, !message.data.empty());
    if (const auto order = protocol::decode_write(message)) INVARIANT(protocol::decode_write(encode(*order)));
    if (const auto query = protocol::decode_query(message)) INVARIANT(protocol::decode_query(encode(*query)));
}

void parse_control_message(const std::string& bytes) {
    (void)membership::decode_record(bytes);
    if (const auto report = wire::parse<pb::Report>(bytes)) (void)membership::decode_report(*report);
    if (const auto change = wire::parse<pb::Change>(bytes)) (void)catalog::from_proto(*change);
    if (const auto decoded = catalog::decode_whole(bytes))
        INVARIANT(catalog::decode_whole(encode_whole(*decoded)));
    if (const auto part = wire::parse<pb::CatalogPart>(bytes)) {
        catalog::Download download;
        (void)download.finish(*part, catalog::Catalog());
    }
}

/// The sheep may refuse them, and they may change its data, but it must go on.
void send_requests(Decoder& input) {
    sim::Cluster cluster(sim::Seed(1), nullptr);
    sim::Machine& machine = cluster.add_machine();
    admin::pb::Format format;
    format.set_copies(1);
    format.set_min_copies(1);
    INVARIANT(cluster.form(format) && cluster.admin.create(cluster.address(0), "a", kObjectBytes));
    INVARIANT(sim::Client::open(machine, "a").value().write({}, 1));

    constexpr std::array kFirstMethods{wire::Method::control,    wire::Method::prepare,
                                       wire::Method::survey,     wire::Method::hand_over,
                                       wire::Method::vdi_create, wire::Method::vdi_snapshot};
    for (int count = 0; count < 4 && input.remaining() > 0; ++count) {
        const auto choice = input.get<std::uint8_t>();
        const auto method = static_cast<wire::Method>(
            std::to_underlying(kFirstMethods.at(choice / 8 % kFirstMethods.size())) + choice % 8);
        (void)cluster.admin.call(cluster.address(0), method, std::string(take_piece(input)), 100ms);
    }
    INVARIANT(machine.running() && cluster.admin.info(cluster.address(0)));
}

}  // namespace

void try_input(Decoder input) {
    const auto plan = input.get<std::uint8_t>();
    if (plan >= 224) return send_requests(input);
    const std::string bytes(input.raw(input.remaining()));
    if (plan >= 64) return parse_control_message(bytes);
    parse_data_message({.head = bytes, .data = Buffer::zeroed(plan % 4 * kBlockBytes)}, plan / 4 % 4);
}

}  // namespace sheepfold::fuzz
