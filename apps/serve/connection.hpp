#pragma once

// Boost's headers are slow to compile, so only http_server.cpp includes this header.
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/beast/core/buffers_suffix.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include <array>
#include <atomic>

#include "base/text.hpp"
#include "serve/asio.hpp"
#include "serve/disconnect_watch.hpp"
#include "serve/http_server.hpp"
#include "serve/limits.hpp"
#include "serve/unsent_responses.hpp"

namespace shapelane::serve {

namespace http = boost::beast::http;

/// The settings, handler and counters that all connections of one server share.
struct ServerState {
  HttpServer::Options options;
  Handler* handler{};
  std::atomic<bool> draining{};                 ///< True once the server has begun to shut down.
  std::atomic<std::uint64_t> arriving_bytes{};  ///< The size of all partly received bodies.
  UnsentResponses unsent_responses{};
};

/// One client's TCP connection. It reads an HTTP request, passes it to the handler, writes the
/// response, and repeats, under the server's size limits and timeouts. Its I/O runs on the socket's
/// Asio strand. Create it with `std::make_shared` and call `start`, after which its pending
/// operations keep it alive. `server` must outlive it.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, ServerState& server)
      : server_(server), socket_(std::move(socket)), timer_(socket_.get_executor()) {}
  ~Connection() { server_.arriving_bytes -= counted_bytes_; }

  void start() {
    asio::post(socket_.get_executor(), [this, self = shared_from_this()] {
      SystemError ignored;
      socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
      socket_.non_blocking(true, ignored);
      await_request();
    });
  }

  /// Closes the connection if it has been waiting for a request for at least `time`.
  void close_if_idle(Clock::duration time) {
    asio::post(socket_.get_executor(), [this, self = shared_from_this(), time] {
      if (phase_ == Phase::idle && Clock::now() - idle_since_ >= time && !has_unread_input()) {
        expire();
      }
    });
  }

 private:
  enum class Phase { idle, head, body, answer };
  using Step = void (Connection::*)();
  using Reservation = std::shared_ptr<UnsentResponses::Reservation>;

  /// An ended inference: either its outputs or its error.
  struct Result {
    Tensors outputs{};
    Reservation reservation{};  ///< Null if the response is small.
    std::optional<Response> error{};
  };

  static constexpr std::size_t small_read = 4 * limits::kib;
  static constexpr std::size_t buffer_bytes = 64 * limits::kib;

  void await_request() {
    phase_ = Phase::idle;
    idle_since_ = Clock::now();
    is_fully_read_ = false;
    parser_.emplace();
    parser_->header_limit(limits::header_bytes);
    parser_->body_limit(server_.options.body_bytes);
    start_timeout(limits::idle_time);
    expired_ = server_.draining && !has_unread_input();
    parse();
  }

  void receive() {
    if (expired_ && phase_ == Phase::idle) {
      return close();
    }
    if (expired_) {
      throw HttpError(
          Status::request_timeout,
          fmt::format("the request came too slowly: the limit is {} s for the headers, "
                      "and for each {} of the body",
                      server_.options.client_timeout.count(), describe_bytes(limits::step_bytes)));
    }
    if (buffer_.size() == buffer_bytes) {
      throw HttpError(Status::bad_request, "the request has a chunk whose header does not end");
    }
    const std::size_t room = buffer_bytes - buffer_.size();
    socket_.async_read_some(
        buffer_.prepare(phase_ == Phase::body ? room : std::min(room, small_read)),
        [this, self = shared_from_this()](SystemError error, std::size_t count) {
          buffer_.commit(count);
          if (error == asio::error::eof && phase_ != Phase::idle) {
            respond_on_error(
                [] { throw HttpError(Status::bad_request, "the request was cut short"); });
          } else if (is_broken(error)) {
            close();
          } else {
            parse();
          }
        });
  }

  /// Parses the buffered input, and then either answers the request or reads more.
  void parse() {
    respond_on_error([this] {
      if (phase_ == Phase::idle && buffer_.size() > 0) {
        phase_ = Phase::head;
        start_timeout(server_.options.client_timeout);
      }
      while (buffer_.size() > 0 && !parser_->is_done() && feed_parser()) {
        if (phase_ == Phase::body) {
          count_body_bytes();
        } else if (parser_->is_header_done()) {
          on_headers();
          if (!parser_->is_done() && parser_->get().version() > 10 &&
              to_lower(request_.header("expect").value_or("")) == "100-continue") {
            return send("HTTP/1.1 100 Continue\r\n\r\n", {}, &Connection::parse);
          }
        }
      }
      parser_->is_done() ? answer() : receive();
    });
  }

  /// Returns false if the parser needs more input.
  bool feed_parser() {
    SystemError error;
    buffer_.consume(parser_->put(buffer_.data(), error));
    if (error == http::error::header_limit) {
      throw HttpError(Status::headers_too_large, fmt::format("the headers pass the limit of {}",
                                                             describe_bytes(limits::header_bytes)));
    }
    if (error == http::error::body_limit) {
      throw HttpError(Status::too_large,
                      fmt::format("the body passes the limit of {}, which --max-body sets",
                                  describe_bytes(server_.options.body_bytes)));
    }
    if (error && error != http::error::need_more) {
      throw HttpError(Status::bad_request, "the request is not HTTP/1.1: " + error.message());
    }
    return !error;
  }

  void on_headers() {
    phase_ = Phase::body;
    start_timeout(server_.options.client_timeout);
    const auto& head = parser_->get();
    request_ = {.method = is_head_request() ? "GET" : std::string(head.method_string()),
                .target = head.target()};
    for (const auto& field : head) {
      std::string& value = request_.headers[to_lower(field.name_string())];
      value.append(value.empty() ? "" : ", ").append(field.value());
    }
    if (const auto coding = request_.header("transfer-encoding");
        coding && to_lower(*coding) != "chunked") {
      throw HttpError(Status::not_implemented, "the only Transfer-Encoding here is chunked");
    }
    server_.handler->check_headers(request_);
  }

  /// Counts this body toward the server's limit. Only bytes that have arrived count, so that a
  /// client cannot use up the limit just by announcing a length.
  void count_body_bytes() {
    const std::size_t size = parser_->get().body().size();
    const std::size_t more = size - std::exchange(counted_bytes_, size);
    const std::uint64_t max_bytes = std::max(limits::arriving_bytes, server_.options.body_bytes);
    if ((server_.arriving_bytes += more) > max_bytes && size > limits::small_body_bytes) {
      throw HttpError(Status::unavailable, fmt::format("over {} of bodies are arriving at once",
                                                       describe_bytes(max_bytes)));
    }
    note_progress(more);
  }

  std::string take_body() {
    server_.arriving_bytes -= std::exchange(counted_bytes_, 0);
    return std::move(parser_->get().body());
  }

  void answer() {
    phase_ = Phase::answer;
    is_fully_read_ = true;
    timer_.expires_at(Clock::time_point::max());
    request_.body = take_body();
    Reply reply = server_.handler->answer(std::move(request_));
    if (Response* const response = std::get_if<Response>(&reply)) {
      return respond(std::move(*response));
    }
    await_inference(std::get<DeferredResponse>(reply));
  }

  void await_inference(const DeferredResponse& deferred) {
    watch_.start({deferred.inference, shared_from_this(), parser_->get().version() > 10});
    // The session's thread only posts to the strand. Encoding the response is left to an I/O
    // thread.
    deferred.inference->on_done([this, self = shared_from_this(), inference = deferred.inference,
                                 priority = deferred.priority, encoder = deferred.encoder,
                                 count = deferred.count,
                                 busy = asio::make_work_guard(socket_.get_executor())]() mutable {
      Result result = result_of(*inference, priority, *encoder);
      asio::post(busy.get_executor(), [this, self = std::move(self), encoder = std::move(encoder),
                                       count = std::move(count), result = std::move(result)] {
        watch_.stop();
        respond_on_error([&] {
          Response response = result.error ? *result.error : encode(result, *encoder);
          count(response.status);
          respond(std::move(response));
        });
      });
    });
  }

  /// Takes the outputs of an ended inference, and reserves memory for a large response. This runs
  /// on the thread that ended the inference, so that outputs over the memory limit are dropped at
  /// once, instead of piling up while the I/O threads are busy.
  Result result_of(const Inference& ended, std::uint64_t priority, const ResponseEncoder& encoder) {
    try {
      Result result{.outputs = ended.get()};
      if (const std::uint64_t bytes = encoder.max_bytes(result.outputs);
          bytes > limits::small_body_bytes) {
        result.reservation = server_.unsent_responses.reserve(
            bytes, priority, [weak = weak_from_this()] { close_if_revoked(weak.lock()); });
      }
      return result;
    } catch (const std::exception&) {
      return {.error = error_response()};
    }
  }

  Response encode(const Result& result, const ResponseEncoder& encoder) {
    try {
      if (!result.reservation) {
        return encoder.encode(result.outputs);
      }
      Response response =
          result.reservation->is_revoked() ? Response() : encoder.encode(result.outputs);
      result.reservation->resize(response.body.size());
      // Encoding takes time, so the reservation may have been revoked meanwhile.
      if (result.reservation->is_revoked()) {
        UnsentResponses::refuse();
      }
      reservation_ = result.reservation;
      return response;
    } catch (const std::exception&) {
      return error_response();
    }
  }

  /// Closes the connection if a response of higher priority has taken the memory reservation of the
  /// response that is being sent.
  static void close_if_revoked(std::shared_ptr<Connection> connection) {
    if (!connection) {
      return;
    }
    const Strand strand = connection->socket_.get_executor();
    asio::post(strand, [self = std::move(connection)] {
      if (self->reservation_ && self->reservation_->is_revoked()) {
        self->close();
      }
    });
  }

  /// Converts the exception that is being handled to an error response for the current request.
  Response error_response() const {
    return current_error(server_.handler->error_format(parser_->get().target()));
  }

  template <class Work>
  void respond_on_error(const Work& work) {
    try {
      work();
    } catch (const std::exception&) {
      take_body();
      respond(error_response());
    }
  }

  void respond(Response response) {
    phase_ = Phase::answer;
    server_.handler->count(response.status);
    const bool keep = is_fully_read_ && parser_->keep_alive() && !server_.draining;
    const auto status = static_cast<unsigned>(response.status);
    std::string head = fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Length: {}\r\nConnection: {}\r\n"
        "X-Content-Type-Options: nosniff\r\n",
        status, std::string_view(http::obsolete_reason(http::int_to_status(status))),
        response.body.size(), keep ? "keep-alive" : "close");
    for (const auto& [name, value] : response.headers) {
      head += fmt::format("{}: {}\r\n", name, value);
    }
    send(watch_.continue_with(head + "\r\n"),
         is_head_request() ? std::string() : std::move(response.body),
         keep ? &Connection::await_request : &Connection::close_gracefully);
  }

  void send(std::string head, std::string body, Step then) {
    outgoing_ = {std::move(head), std::move(body)};
    unsent_.emplace(Buffers{asio::buffer(outgoing_[0]), asio::buffer(outgoing_[1])});
    start_timeout(server_.options.client_timeout);
    send_rest(then);
  }

  void send_rest(Step then) {
    socket_.async_write_some(
        *unsent_, [this, self = shared_from_this(), then](SystemError error, std::size_t count) {
          unsent_->consume(count);
          note_progress(count);
          if (asio::buffer_size(*unsent_) == 0) {
            std::string().swap(outgoing_[1]);
            reservation_.reset();
            (this->*then)();
          } else if (is_broken(error) || expired_) {
            close();
          } else {
            send_rest(then);
          }
        });
  }

  /// Closing a socket with unread input resets the connection, and the client would lose its
  /// response. So read and discard that input first.
  void close_gracefully() {
    if (is_fully_read_ && !has_unread_input()) {
      return close();
    }
    SystemError ignored;
    socket_.shutdown(Socket::shutdown_send, ignored);
    start_timeout(server_.options.client_timeout);
    buffer_.clear();
    discard_input();
  }

  void discard_input() {
    socket_.async_read_some(
        buffer_.prepare(buffer_bytes),
        [this, self = shared_from_this()](SystemError error, std::size_t /*count*/) {
          error || expired_ ? close() : discard_input();
        });
  }

  void close() {
    SystemError ignored;
    socket_.close(ignored);
    timer_.cancel();
  }

  /// Restarts the timer, after which the current read or write is cancelled.
  void start_timeout(std::chrono::duration<double> time) {
    expired_ = false;
    progress_ = 0;
    timer_.expires_after(std::chrono::ceil<Clock::duration>(time));
    timer_.async_wait([this, self = shared_from_this()](SystemError error) {
      // The timer may have been restarted since it fired.
      if (!error && timer_.expiry() <= Clock::now()) {
        expire();
      }
    });
  }

  void note_progress(std::size_t bytes) {
    if ((progress_ += bytes) >= limits::step_bytes) {
      start_timeout(server_.options.client_timeout);
    }
  }

  /// Cancels the current read or write, whose handler then sees `expired_`.
  void expire() {
    expired_ = true;
    SystemError ignored;
    socket_.cancel(ignored);
  }

  static bool is_broken(SystemError error) {
    return error && error != asio::error::operation_aborted;
  }

  bool is_head_request() const { return parser_->get().method() == http::verb::head; }

  bool has_unread_input() const {
    SystemError ignored;
    return buffer_.size() > 0 || socket_.available(ignored) > 0;
  }

  using Buffers = std::array<asio::const_buffer, 2>;

  ServerState& server_;
  Socket socket_;
  Timer timer_;
  DisconnectWatch watch_{socket_};
  Phase phase_ = Phase::answer;
  Clock::time_point idle_since_;
  bool expired_{};
  bool is_fully_read_{};         ///< True once the request has been read to its end.
  std::size_t progress_{};       ///< The bytes read or written since the timer started.
  std::size_t counted_bytes_{};  ///< This connection's share of `arriving_bytes`.
  boost::beast::flat_buffer buffer_{buffer_bytes};
  std::optional<http::request_parser<http::string_body>> parser_;
  Request request_;
  std::array<std::string, 2> outgoing_;  ///< A response's head and body.
  Reservation reservation_;  ///< Counts `outgoing_` toward the server's limit, if it is large.
  std::optional<boost::beast::buffers_suffix<Buffers>> unsent_;
};

}  // namespace shapelane::serve
