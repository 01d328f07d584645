#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include <shapelane/tensor.hpp>

/// HTTP messages as plain values, so that only one source file needs the HTTP library.
namespace shapelane::serve {

/// The HTTP status codes that the server sends.
enum class Status {
  ok = 200,
  bad_request = 400,
  unauthorized = 401,
  forbidden = 403,
  not_found = 404,
  method_not_allowed = 405,
  request_timeout = 408,
  too_large = 413,
  unsupported_encoding = 415,
  headers_too_large = 431,
  client_closed_request = 499,  ///< Not standard: this is nginx's code.
  failed = 500,
  not_implemented = 501,
  unavailable = 503,
  gateway_timeout = 504,
};

using Headers = std::map<std::string, std::string, std::less<>>;

/// An HTTP request that the server has received.
struct Request {
  std::string method;  ///< A `HEAD` request appears as `GET`.
  std::string target;
  Headers headers;  ///< By lower-case name. Repeated headers are joined with commas.
  std::string body;

  std::optional<std::string_view> header(std::string_view name) const;
};

/// An HTTP response to send. The server adds the headers for the length and the connection.
struct Response {
  std::string body;
  Status status = Status::ok;
  /// These are sent without escaping, so they must never hold text from a client.
  Headers headers{{"Content-Type", "application/json"}};
};

/// An exception that becomes an HTTP error response with this status and these headers. A
/// `shapelane::Error` also becomes a response, with a status that follows from its code.
class HttpError : public std::runtime_error {
 public:
  HttpError(Status status, const std::string& what, Headers headers = {})
      : std::runtime_error(what), status_(status), headers_(std::move(headers)) {}

  Status status() const { return status_; }
  const Headers& headers() const { return headers_; }

 private:
  Status status_;
  Headers headers_;
};

/// An `HttpError` about one field of a request's JSON. OpenAI's errors name the field, and may have
/// a code for programs to test.
class FieldError : public HttpError {
 public:
  /// `field` and `code` must be string literals.
  FieldError(Status status, const std::string& what, const char* field, const char* code = nullptr)
      : HttpError(status, what), field_(field), code_(code) {}

  const char* field() const { return field_; }
  const char* code() const { return code_; }

 private:
  const char* field_;
  const char* code_;
};

/// The protocol whose form an error's body has.
enum class ErrorFormat { kserve, openai };

/// Converts the exception that is being handled to an error response. Call it in a `catch` block.
Response current_error(ErrorFormat format);

/// A handle to the asynchronous model work for one HTTP request. The work ends exactly once, with
/// outputs or with an error. Thread-safe.
class Inference {
 public:
  virtual ~Inference() = default;

  virtual bool has_ended() const = 0;
  /// Returns the outputs, or throws the error. Call this only after the inference has ended.
  virtual Tensors get() const = 0;
  /// If some of the work has not started, ends the inference with the error `cancelled` and returns
  /// true. Otherwise does nothing and returns false.
  virtual bool cancel() = 0;
  /// Asks the work to stop even if it has started, and does not wait. The work may still succeed.
  virtual void abandon() = 0;
  /// Calls `callback` on the thread that ends the inference, or at once if it has already ended.
  /// Call this only once. The callback is destroyed after it has been called.
  virtual void on_done(std::function<void()> callback) = 0;
};

/// Turns one inference's outputs into its response.
class ResponseEncoder {
 public:
  virtual ~ResponseEncoder() = default;

  /// An upper bound on the size of `encode`'s body, not counting the JSON around the outputs. The
  /// server reserves that much memory. It calls this on the session's thread, so this must be fast.
  virtual std::uint64_t max_bytes(const Tensors& outputs) const = 0;
  virtual Response encode(const Tensors& outputs) const = 0;
};

/// A response that is not ready yet. The server waits for `inference`, and then encodes its outputs
/// on an I/O thread.
struct DeferredResponse {
  std::shared_ptr<Inference> inference;  ///< Abandoned if the client disconnects.
  std::uint64_t priority;  ///< As in `RunOptions`. When memory is short, urgent responses are kept.
  std::shared_ptr<const ResponseEncoder> encoder;
  /// Records the response's status in the metrics. Called once, even if the inference failed.
  std::function<void(Status)> count{};
};

using Reply = std::variant<Response, DeferredResponse>;

/// The application behind an `HttpServer`. Its methods must be thread-safe. `check_headers` and
/// `answer` reject a request by throwing.
class Handler {
 public:
  virtual ~Handler() = default;

  /// Called for each request before its body is read, so that it can be rejected early.
  virtual void check_headers(const Request& request) const = 0;
  /// Called once the whole body has arrived. It must not block.
  virtual Reply answer(Request request) = 0;
  /// The form of the errors for a request to `target`, including those that the server itself
  /// sends. `target` is empty if the request's first line could not be read.
  virtual ErrorFormat error_format(std::string_view target) const = 0;
  /// Called for every response, including the errors that the server itself sends.
  virtual void count(Status status) = 0;
};

}  // namespace shapelane::serve
