#include <algorithm>

#include <shapelane/session.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "io/npy.hpp"
#include "io/npz.hpp"
#include "requests.hpp"
#include "support/faults.hpp"
#include "support/os.hpp"
#include "support/text.hpp"
#include "support/whole_file.hpp"

namespace shapelane::cli {
namespace {

namespace fs = std::filesystem;

/// Refuses to write over anything that the run reads, or to write one file twice.
void protect_sources(const Arguments& arguments, const Plan& plan, const Model& model) {
  std::vector<fs::path> taken = {path_from_utf8(arguments.setup.model), model.file()};
  for (const std::string& word : arguments.inputs) {
    taken.push_back(path_of_input(model, word));
  }
  const auto place = [](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path)) / "";
  };
  for (const fs::path& target : {path_from_utf8(arguments.out),
                                 path_from_utf8(arguments.report_file), plan.options.trace_file}) {
    if (!target.empty() && std::ranges::count(taken, place(target), place) > 0) {
      fail(ErrorCode::bad_setup,
           fmt::format("{} would be overwritten, but this run uses it already", quote_path(target)),
           "write to another place");
    }
    if (!target.empty()) {
      taken.push_back(target);
    }
  }
}

void write_outputs(const fs::path& file, const Tensors& outputs) {
  for (const auto& [name, tensor] : outputs) {
    if (const DataType stored = numpy_type(tensor.type()); stored != tensor.type()) {
      note(fmt::format("output {} is {}, which NumPy lacks, so it is saved as {}", quote(name),
                       to_string(tensor.type()), to_string(stored)));
    }
  }
  write_npz(file, outputs);
}

void finish(const Arguments& arguments, const Session& session, std::string_view written) {
  const Report report = session.report();
  if (!arguments.report_file.empty()) {
    write_whole(path_from_utf8(arguments.report_file), to_json(report));
  }
  say(fmt::format("wrote {}{}, computed on {}", written, quote(arguments.out), report.provider));
  if (arguments.json) {
    os::write_stdout(to_json(report));
  }
}

int run_one(const Arguments& arguments, const Model& model, const SessionOptions& options) {
  const fs::path out = path_from_utf8(arguments.out);
  require_writable(out);
  const Tensors inputs = read_request(model, arguments.inputs);
  const Session session(model, options);
  write_outputs(out, session.run(inputs));
  finish(arguments, session, "");
  return 0;
}

int run_many(const Arguments& arguments, const Model& model, const SessionOptions& options,
             const std::vector<fs::path>& files) {
  const fs::path out = path_from_utf8(arguments.out);
  if (fs::exists(out) && !fs::is_directory(out)) {
    fail(ErrorCode::bad_setup,
         fmt::format("{} is a file, but many requests need a folder", quote_path(out)));
  }
  const Session session(model, options);
  fs::create_directories(out);
  int status = 0;
  std::size_t written = 0;
  Progress progress("running");
  for (std::size_t i = 0; i < files.size(); ++i) {
    const fs::path target = out / files[i].filename();
    try {
      // Under its absolute path, no file is mistaken for NAME=FILE.
      const Tensors inputs = read_request(model, {to_utf8(fs::absolute(files[i]))});
      write_outputs(target, session.run(inputs));
      ++written;
    } catch (const Error& error) {
      say(fmt::format("error: request {}: {}", quote_path(files[i].filename()), error.what()));
      if (fs::exists(target)) {
        say(fmt::format("warning: {} is left from an earlier run", quote_path(target)));
      }
      status = status == exit_failed ? status : exit_status(error.code());
    }
    progress.show(static_cast<double>(i + 1) / static_cast<double>(files.size()));
  }
  finish(arguments, session, fmt::format("{} of {} answers to ", written, files.size()));
  return status;
}

}  // namespace

int run_command(const Arguments& arguments) {
  const Plan plan = arguments.setup.to_plan();
  const Model model(plan.model);
  protect_sources(arguments, plan, model);
  if (!arguments.report_file.empty()) {
    require_writable(path_from_utf8(arguments.report_file));
  }
  const auto files = list_requests(arguments.inputs);
  return files ? run_many(arguments, model, plan.options, *files)
               : run_one(arguments, model, plan.options);
}

}  // namespace shapelane::cli
