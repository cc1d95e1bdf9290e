#pragma once

#include <optional>

#include "api/context.h"
#include "api/management.h"
#include "api/vdi_contents.h"

namespace sheepfold::api {

/// The one VDI that a connection may open, or stage for a restore, and the requests that act on it.
class OpenVdi {
public:
    OpenVdi(Context& context, const Caller& caller) : context_(context), caller_(caller) {}
    ~OpenVdi();

    Task<wire::Reply> handle(wire::Method method, wire::Message request);
    /// Fails the requests that wait, and gives up a restore.
    void hang_up();

private:
    Task<wire::Reply> open(wire::Message request);
    Task<wire::Reply> stage(wire::Message request);
    Task<wire::Reply> publish();
    /// `stage` says what it rests on.
    Task<Result<catalog::Vdi>> begin_stage(const pb::Restore& restore, catalog::Stage stage);
    // imports.cc
    Task<wire::Reply> begin_import(wire::Message request);
    Task<wire::Reply> checkpoint_import(wire::Message request);
    Task<wire::Reply> end_import();

    Result<> begin_opening();
    void attach(const catalog::Vdi& vdi);
    void close_contents();

    Context& context_;
    const Caller& caller_;
    bool hung_up_ = false;
    bool opening_ = false;
    VdiId vdi_;
    /// Null until a VDI is open. The contents are made, used and destroyed there.
    Thread* thread_ = nullptr;
    std::shared_ptr<std::optional<VdiContents>> contents_ = std::make_shared<std::optional<VdiContents>>();
    catalog::StageId stage_;
    pb::Restore restore_;
    /// The change that ends an import, but for its claim.
    std::optional<catalog::Import> import_;
    VdiId import_base_;
};

}  // namespace sheepfold::api
