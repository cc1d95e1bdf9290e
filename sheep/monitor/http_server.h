#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sheepfold/async/sync.h"
#include "sheepfold/base/address.h"
#include "sheepfold/io/descriptor.h"
#include "sheepfold/io/event_loop.h"

struct MHD_Connection;
struct MHD_Daemon;

namespace sheepfold::monitor {

/// Serves a few generated pages with libmicrohttpd, on the event loop. It lives until the process ends.
class HttpServer {
public:
    using Render = std::function<Task<std::string>()>;

    /// Callers wait until `start`.
    static Task<Result<std::unique_ptr<HttpServer>>> listen(EventLoop& loop, Address address,
                                                            std::size_t seats);

    void add_page(const std::string& path, const char* content_type, Render render);
    void start();

private:
    struct Page {
        const char* content_type = nullptr;
        Render render;
        std::vector<MHD_Connection*> waiting;
        Condition wanted;
    };

    explicit HttpServer(EventLoop& loop) : loop_(loop) {}

    /// False ends the connection.
    bool take_request(MHD_Connection* connection, std::string_view method, std::string_view path);
    Task<> answer(Page& page);
    Task<> run_on_events();
    Task<> run_on_time();

    EventLoop& loop_;
    Descriptor socket_;
    MHD_Daemon* daemon_ = nullptr;
    std::map<std::string, Page, std::less<>> pages_;
    Condition ran_;
};

}  // namespace sheepfold::monitor
