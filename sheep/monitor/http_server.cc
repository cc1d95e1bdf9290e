#include "monitor/http_server.h"

#include <microhttpd.h>

#include <algorithm>
#include <span>

#include "sheepfold/base/limits.h"
#include "sheepfold/io/uring_network.h"

namespace sheepfold::monitor {
namespace {

constexpr unsigned kIdleSeconds = 5;
/// Holds a request's line and headers.
constexpr std::size_t kConnectionBytes = 32 * kKiB;
/// Rendering shares the data thread, so it rests for a multiple of the time that it took.
constexpr int kRestFactor = 4;
constexpr Duration kMinRest = 20ms;
constexpr Duration kMaxRest = 1s;
constexpr Duration kMinTimerWait = 1ms;
constexpr const char* kPlainText = "text/plain; charset=utf-8";

/// The callers share one copy of the body.
bool respond(std::span<MHD_Connection* const> callers, unsigned status, const char* type, std::string body) {
    MHD_Response* response = MHD_create_response_from_buffer(body.size(), body.data(), MHD_RESPMEM_MUST_COPY);
    if (response == nullptr) return false;
    MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "Allow", "GET, HEAD");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Content-Security-Policy",
                            "default-src 'none'; style-src 'unsafe-inline'");
    bool queued = true;
    for (MHD_Connection* caller : callers) queued &= MHD_queue_response(caller, status, response) == MHD_YES;
    MHD_destroy_response(response);
    return queued;
}

}  // namespace

Task<Result<std::unique_ptr<HttpServer>>> HttpServer::listen(EventLoop& loop, Address address,
                                                             std::size_t seats) {
    auto socket = co_await listening_socket(address);
    if (!socket) co_return pass_on(socket);
    std::unique_ptr<HttpServer> server(new HttpServer(loop));
    const MHD_AccessHandlerCallback on_request = [](void* self, MHD_Connection* connection, const char* path,
                                                    const char* method, const char*, const char*,
                                                    std::size_t*, void**) {
        return static_cast<HttpServer*>(self)->take_request(connection, method, path) ? MHD_YES : MHD_NO;
    };
    server->daemon_ =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, nullptr, nullptr, on_request,
                         server.get(),                                               //
                         MHD_OPTION_LISTEN_SOCKET, socket->get(),                    //
                         MHD_OPTION_CONNECTION_LIMIT, static_cast<unsigned>(seats),  //
                         MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds,                //
                         MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBytes,       //
                         MHD_OPTION_END);
    if (server->daemon_ == nullptr)
        co_return fail(Code::failed, "cannot serve HTTP on {}", to_string(address));
    server->socket_ = std::move(*socket);
    co_return server;
}

void HttpServer::add_page(const std::string& path, const char* content_type, Render render) {
    Page& page = pages_[path];
    page.content_type = content_type;
    page.render = std::move(render);
    spawn(answer(page));
}

void HttpServer::start() {
    spawn(run_on_events());
    spawn(run_on_time());
}

bool HttpServer::take_request(MHD_Connection* connection, std::string_view method, std::string_view path) {
    const std::span caller(&connection, 1);
    if (method != "GET" && method != "HEAD") {
        return respond(caller, MHD_HTTP_METHOD_NOT_ALLOWED, kPlainText, "This is read-only; use collie.\n");
    }
    const auto page = pages_.find(path);
    if (page == pages_.end()) {
        return respond(caller, MHD_HTTP_NOT_FOUND, kPlainText, "There is no such page; try / or /metrics.\n");
    }
    MHD_suspend_connection(connection);
    page->second.waiting.push_back(connection);
    page->second.wanted.notify_all();
    return true;
}

/// A caller gets a page that was begun after its request, together with all who waited meanwhile.
Task<> HttpServer::answer(Page& page) {
    while (true) {
        while (page.waiting.empty()) co_await page.wanted.wait();
        const std::vector<MHD_Connection*> callers = std::exchange(page.waiting, {});
        const Instant began = now();
        std::string body = co_await page.render();
        respond(callers, MHD_HTTP_OK, page.content_type, std::move(body));
        for (MHD_Connection* caller : callers) MHD_resume_connection(caller);
        MHD_run(daemon_);
        ran_.notify_all();
        co_await sleep_for(std::clamp(kRestFactor * (now() - began), kMinRest, kMaxRest));
    }
}

Task<> HttpServer::run_on_events() {
    const int events = MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    while (true) {
        co_await loop_.until_readable(events);
        MHD_run(daemon_);
        ran_.notify_all();
    }
}

/// The library has timeouts, and work that it puts off, neither of which makes its descriptor readable.
Task<> HttpServer::run_on_time() {
    while (true) {
        MHD_UNSIGNED_LONG_LONG milliseconds = 0;
        if (MHD_get_timeout(daemon_, &milliseconds) != MHD_YES) {
            co_await ran_.wait();
            continue;
        }
        const Instant due =
            now() + std::max<Duration>(std::chrono::milliseconds(milliseconds), kMinTimerWait);
        co_await ran_.wait_until(due);
        if (now() >= due) MHD_run(daemon_);
    }
}

}  // namespace sheepfold::monitor
