#include "compiler/schedule/explain.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/schedule/label.hpp"
#include "compiler/schedule/traffic.hpp"
#include "support/files.hpp"
#include "support/spelling.hpp"
#include "support/text.hpp"

namespace pellucid::schedule {
namespace {

const char* describe(Obstacle obstacle) {
  switch (obstacle) {
    case Obstacle::FusionOff: return "fusion is off";
    case Obstacle::TooFewOperations: return "together they are fewer operations than fusion-min-ops";
    case Obstacle::TooLarge: return "the kernel would be too large to compile quickly";
    case Obstacle::Alone:
      return "a scatter or a library call shares its launch with no other result, and a scan only with the "
             "elementwise work on its totals";
    case Obstacle::OtherElements:
      return "it is read at other elements than those being computed, and is not cheap to repeat";
    case Obstacle::OtherShape: return "it is computed over a different number of elements";
    case Obstacle::OtherRows: return "its reduction does not run along the rows of this kernel";
    case Obstacle::Split: return "its rows are few and long, so their reduction is split over two kernels";
    case Obstacle::Gathered: return "its rows are long, and would be gathered again in each pass over them";
    case Obstacle::Written: return "a write to part of an array must finish before the array is used";
    case Obstacle::Overwritten:
      return "it reads elements that a later write changes, so it must finish first";
    default: return "it is computed once, for an earlier step that needs it too";
  }
}

std::string_view kind_name(const Item& item) {
  switch (item.kind) {
    case Kind::Input: return "data";
    case Kind::Uninitialized: return "empty";
    case Kind::Constant: return "constant";
    case Kind::Iota: return "iota";
    case Kind::Apply: return "apply";
    case Kind::Require: return "require";
    case Kind::View: return "view";
    case Kind::Extend: return "extend";
    case Kind::Overlay: return "overlay";
    case Kind::Gather: return "gather";
    case Kind::Reduce: return "reduce";
    case Kind::Scan: return "scan";
    case Kind::Update: return "update";
    case Kind::Scatter: return "scatter";
    case Kind::Call: return info(item.call()->signature.id).name;
    case Kind::Claim: return "claim";
    case Kind::Launch: break;
  }
  return "launch";
}

class Explainer {
 public:
  Explainer(const Plan& plan, const graph::Graph& graph)
      : plan_(plan),
        items_(plan.items),
        graph_(graph),
        names_(buffer_names(plan)),
        made_by_(items_.size(), 0),
        first_reader_(items_.size(), 0) {}

  Explanation run() {
    Explanation explanation;
    std::vector<std::string> labels;
    for (const Step& step : plan_.steps) {
      labels.push_back(label_of(plan_, step, graph_.constants()));
      if (step.item >= 0 && items_[step.item].kind == Kind::Claim)
        made_by_[step.item] = made_by_[items_[step.item].inputs[0]];
      if (!step.launches()) continue;
      kernel_ = {};
      kernel_.number = static_cast<int>(explanation.kernels.size()) + 1;
      kernel_.label = labels.back();
      kernel_.bytes_moved = bytes_moved(plan_, step);
      items_read_.clear();
      if (!step.kernel) {
        explain_call(step.item);
      } else {
        step.kernel->user ? explain_launch(step.item, *step.kernel) : explain_kernel(*step.kernel);
        explain_arguments(*step.kernel);
      }
      explanation.kernels.push_back(std::move(kernel_));
    }
    explanation.lifetimes = lifetimes_of(plan_, labels);
    return explanation;
  }

 private:
  KernelArray array(const char* prefix, std::size_t number, int index, const Layout* layout) const {
    const Item& item = items_[index];
    return {text("{}{}", prefix, number),
            names_[index],
            item.dtype,
            layout != nullptr ? layout->shape : item.shape,
            item.shape,
            layout != nullptr ? layout->offset : 0};
  }

  void add_input(int index, const Layout* layout, const char* forced_reason) {
    kernel_.inputs.push_back(array("in", kernel_.inputs.size(), index, layout));
    const bool known = !items_read_.insert(index).second;
    if (known || (made_by_[index] == 0 && items_[index].kind != Kind::Call)) return;
    if (first_reader_[index] == 0) first_reader_[index] = kernel_.number;
    const char* reason =
        describe(first_reader_[index] == kernel_.number ? plan_.obstacles[index] : Obstacle::None);
    if (items_[index].is_write()) reason = describe(Obstacle::Written);
    if (forced_reason != nullptr) reason = forced_reason;
    if (!items_[index].needs_kernel()) reason = "it is made by a library, which writes its result to memory";
    if (items_[index].kind == Kind::Claim) reason = "a user's kernel writes to it";
    kernel_.boundaries.push_back({names_[index], made_by_[index], reason});
  }

  void add_output(int index, const Layout* layout) {
    kernel_.outputs.push_back(array("out", kernel_.outputs.size(), index, layout));
    made_by_[index] = kernel_.number;
  }

  /// A model names its own files, so only a program's lines are looked up.
  std::string source_of(const Site& site) {
    if (site.node != nullptr || site.where.file == nullptr) return {};
    const auto [entry, is_new] = files_.try_emplace(site.where.file);
    if (is_new) entry->second = file_contents(site.where.file).value_or("");
    std::string_view rest = entry->second;
    for (int line = 1; line < site.where.line && !rest.empty(); ++line)
      rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1);
    return std::string(trimmed(rest.substr(0, rest.find('\n'))));
  }

  void add_statements(const std::set<int>& members) {
    std::set<std::uint64_t> seen;
    for (const int index : members) {
      const Site& site = graph_.site(items_[index].value);
      if (site.op == nullptr || !seen.insert(site.operation).second) continue;
      const Statement place{site.where.file != nullptr ? site.where.file : "",
                            site.where.line,
                            site.node != nullptr ? site.node : "",
                            {},
                            {}};
      auto statement = std::ranges::find_if(kernel_.statements, [&](const Statement& other) {
        return other.line == place.line && other.file == place.file && other.node == place.node;
      });
      if (statement == kernel_.statements.end()) {
        statement = kernel_.statements.insert(statement, place);
        statement->source = source_of(site);
      }
      statement->ops.emplace_back(site.op);
    }
  }

  void explain_call(int index) {
    const Item& item = items_[index];
    const CallSignature& signature = item.call()->signature;
    kernel_.kind = "library";
    std::vector<std::string> operands;
    for (const int input : std::span(item.inputs).first(signature.operands.size())) {
      add_input(input, &signature.operands[operands.size()].layout,
                "a library reads its operands from memory");
      operands.push_back(kernel_.inputs.back().name);
      kernel_.arguments.push_back(names_[input]);
    }
    kernel_.expression = {text("out0 = {}({})", info(signature.id).name, join(operands, ", "))};
    add_output(index, nullptr);
    kernel_.arguments.push_back(names_[index]);
    add_statements({index});
  }

  void explain_kernel(const FusedKernel& fused) {
    const Expression& expression = fused.expression;
    kernel_.kind = expression.parts > 1 ? "split reduction" : expression.rows.length() > 1 ? "row" : "map";
    std::set<int> members;
    for (const Term& term : expression.terms) {
      const Item& item = items_[term.item];
      const Layout* layout = expression.maps[term.map].step;
      if (term.kind == Term::Kind::Load) {
        const Layout indexed =
            term.via < 0 ? Layout() : Layout::row_major(items_[expression.terms[term.via].item].shape);
        add_input(term.item, term.via < 0 ? layout : &indexed,
                  term.via < 0 ? nullptr : "a gather may read any of its elements");
        continue;
      }
      if (term.kind != Term::Kind::Constant) members.insert(term.item);
      if (term.kind != Term::Kind::Store) continue;
      add_output(term.item, layout);
      if (item.kind == Kind::Scan || item.kind == Kind::Scatter)
        kernel_.kind = item.kind == Kind::Scan ? "scan" : "scatter";
    }
    if (kernel_.outputs.empty()) kernel_.kind = "check";
    add_statements(members);
    kernel_.expression = assignments_of(plan_, fused, graph_.constants());
  }

  void explain_launch(int index, const FusedKernel& fused) {
    const ir::UserKernel& user = *fused.user->kernel;
    kernel_.kind = "user";
    std::vector<std::string> parameters;
    for (const ir::UserArray& array : user.arrays) {
      if (array.storage < 0) continue;
      const int item = fused.buffers[array.buffer];
      const Layout* layout = &fused.user->buffers[array.buffer].layout;
      if (array.read || !array.written)
        add_input(item, layout, "a user's kernel reads its arrays from memory");
      if (array.written) add_output(item, layout);
      parameters.push_back(printable(array.name) + "=" +
                           (array.written ? kernel_.outputs : kernel_.inputs).back().name);
    }
    kernel_.expression = {text("{}({}) on {} threads", printable(user.name), join(parameters, ", "),
                               to_string(fused.user->threads))};
    add_statements({index});
  }

  void explain_arguments(const FusedKernel& fused) {
    for (const int index : fused.buffers) kernel_.arguments.push_back(names_[index]);
    for (std::size_t number = 0; number < fused.scalars.size(); ++number) {
      const auto [bits, constant] = fused.scalars[number];
      kernel_.arguments.push_back(
          literal(constant < 0 ? bits : items_[constant].constant_among(graph_.constants()),
                  fused.code->scalars[number]));
      if (constant >= 0) kernel_.scalars.push_back(kernel_.arguments.back());
    }
    kernel_.groups = fused.groups;
    kernel_.group_size = fused.code->group_size;
    kernel_.lanes = fused.code->lanes();
  }

  const Plan& plan_;
  const Items& items_;
  const graph::Graph& graph_;
  std::vector<std::string> names_;
  std::vector<int> made_by_;       ///< By item, a kernel's number.
  std::vector<int> first_reader_;  ///< Likewise.
  std::map<std::string, std::string> files_;

  KernelExplanation kernel_;
  std::set<int> items_read_;
};

}  // namespace

std::vector<std::string> buffer_names(const Plan& plan) {
  std::vector<std::string> names(plan.items.size());
  int data = 0;
  int made = 0;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (plan.slot_of[index] < 0) continue;
    names[index] =
        plan.items[index].kind == graph::Kind::Input ? text("data{}", data++) : text("t{}", made++);
  }
  return names;
}

Explanation explain_plan(const Plan& plan, const graph::Graph& graph, const std::string& device) {
  Explanation explanation = Explainer(plan, graph).run();
  explanation.device = device;
  return explanation;
}

std::string list_items(const Plan& plan) {
  std::string listing;
  for (std::size_t index = 0; index < plan.items.size(); ++index) {
    const Item& item = plan.items[index];
    listing += text("%{}: {} = {}", index, to_string(item.dtype, item.shape), kind_name(item));
    if (item.kind == Kind::Apply || item.accumulates()) listing += text(".{}", info(item.primitive).name);
    for (const int input : item.inputs) listing += text(" %{}", input);
    if (item.extends()) {
      listing += text(", from {}", to_string(item.detail->extension->before));
    } else if (item.detail && item.kind != Kind::Call) {
      const Layout& layout = item.detail->layout;
      listing += text(", shape {} strides {} offset {}", to_string(layout.shape), to_string(layout.strides),
                      layout.offset);
    }
    if (plan.slot_of[index] >= 0)
      listing += text(", slot {}{}", plan.slot_of[index], item.kept ? ", kept" : "");
    listing += '\n';
  }
  return listing;
}

}  // namespace pellucid::schedule
