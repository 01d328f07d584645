#include <utility>

#include <shapelane/session.hpp>

#include "base/files.hpp"
#include "base/text.hpp"
#include "cli/answers.hpp"
#include "cli/commands.hpp"
#include "cli/overwriting.hpp"
#include "requests/request_files.hpp"
#include "run/output_writer.hpp"
#include "run/run_folder.hpp"

namespace shapelane::cli {
namespace {

/// With `--state`, all the command's requests are the steps of one stream.
RunOptions run_options_for(const Session& session, const SessionOptions& options) {
  return options.state.empty() ? RunOptions() : RunOptions{.stream = session.open_stream()};
}

int run_one(const Arguments& arguments, const Model& model, const SessionOptions& options) {
  const std::filesystem::path out = path_from_utf8(arguments.out);
  const Tensors inputs = read_request(model, arguments.inputs);
  const Session session(model, options);
  remove_abandoned_folders_beside(out);
  write_outputs(out, session.run(inputs, run_options_for(session, options)));
  finish_answers(arguments, session.report(), "");
  return 0;
}

int run_many(const Arguments& arguments, const Model& model, const SessionOptions& options,
             const std::filesystem::path& requests_folder) {
  using enum RequestFolder::Order;
  RequestFolder folder(requests_folder, options.state.empty() ? in_groups : as_steps);
  // The writer must outlive the session, whose callbacks use it.
  OutputWriter writer;
  const Session session(model, options);
  const RunOptions run_options = run_options_for(session, options);
  const auto submit_all = [&](std::vector<Tensors> requests) {
    return session.submit_all(std::move(requests), run_options);
  };
  const FolderResult result = run_folder({session.model(), submit_all, options.queue_limit}, folder,
                                         path_from_utf8(arguments.out), writer);
  finish_answers(arguments, session.report(), describe_written(result));
  return result.status;
}

}  // namespace

int run_command(const Arguments& arguments) {
  const Plan plan = arguments.setup.to_plan();
  const Model model(plan.model);
  const auto folder = folder_of_requests(arguments.inputs);
  OverwriteGuard guard = guard_files(arguments, plan, model);
  check_answer_files(arguments, folder, guard);
  return folder ? run_many(arguments, model, plan.options, *folder)
                : run_one(arguments, model, plan.options);
}

}  // namespace shapelane::cli
