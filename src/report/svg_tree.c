// Draws the contraction tree at a bounded size. A large tree is reduced to its costliest steps and
// their lowest common ancestors. A collapsed subtree is a triangle, and a collapsed chain is a
// dashed line.
#include <math.h>

#include "base/format_units.h"
#include "base/memory.h"
#include "report/html.h"

enum {
    COSTLY_STEP_COUNT = 32,
    MAX_DRAWN_STEPS = 2 * COSTLY_STEP_COUNT,
    LABELED_STEP_COUNT = 10,
    MARGIN = 14,
    MARGIN_BOTTOM = 92
};

typedef struct {
    int tensor_count; // in its subtree
    int visible_node; // the highest drawn node in its subtree, or else itself
    bool is_drawn, is_costly;
    int height, leaf_count; // of the drawn subtree
    int first_leaf;
    double x;
} layout_node;

typedef struct {
    const tnc_html_writer *writer;
    int tensor_count;
    layout_node *nodes;
    double level_spacing, leaf_y,
        leaf_spacing; // in pixels
} tree_layout;

// The taller subtree is drawn on the left.
static tnc_step get_children(const tree_layout *layout, int index) {
    tnc_step step = layout->writer->report->plan->steps[index - layout->tensor_count];
    const layout_node *left = &layout->nodes[layout->nodes[step.left].visible_node];
    const layout_node *right = &layout->nodes[layout->nodes[step.right].visible_node];
    return left->height < right->height ? (tnc_step){step.right, step.left} : step;
}

static layout_node *get_visible_node(const tree_layout *layout, int index) {
    return &layout->nodes[layout->nodes[index].visible_node];
}

static void select_nodes(tree_layout *layout) {
    int step_count = layout->tensor_count - 1;
    for (int r = 0; r < (step_count <= MAX_DRAWN_STEPS ? step_count : COSTLY_STEP_COUNT); r++)
        layout->nodes[layout->tensor_count + layout->writer->ranking[r]].is_costly = true;
    for (int t = 0; t < layout->tensor_count; t++)
        layout->nodes[t] = (layout_node){.tensor_count = 1, .visible_node = t, .leaf_count = 1};
    for (int index = layout->tensor_count; index < layout->tensor_count + step_count; index++) {
        tnc_step step = get_children(layout, index);
        layout_node *node = &layout->nodes[index], *left = get_visible_node(layout, step.left),
                    *right = get_visible_node(layout, step.right);
        node->tensor_count =
            layout->nodes[step.left].tensor_count + layout->nodes[step.right].tensor_count;
        node->is_drawn =
            node->is_costly || right->is_drawn || index == layout->tensor_count + step_count - 1;
        node->visible_node =
            node->is_drawn || !left->is_drawn ? index : layout->nodes[step.left].visible_node;
        node->height = node->is_drawn ? left->height + 1 : 0;
        node->leaf_count = node->is_drawn ? left->leaf_count + right->leaf_count : 1;
    }
}

static void position_nodes(tree_layout *layout) {
    int root = 2 * layout->tensor_count - 2;
    layout->leaf_spacing =
        fmin(60, (double)(TNC_SVG_WIDTH - 4 * MARGIN) / layout->nodes[root].leaf_count);
    layout->level_spacing = fmin(30, 300.0 / layout->nodes[root].height);
    layout->leaf_y = 2 * MARGIN + layout->level_spacing * layout->nodes[root].height;
    for (int index = root; index >= layout->tensor_count; index--)
        if (layout->nodes[index].is_drawn) {
            tnc_step step = get_children(layout, index);
            get_visible_node(layout, step.left)->first_leaf = layout->nodes[index].first_leaf;
            get_visible_node(layout, step.right)->first_leaf =
                layout->nodes[index].first_leaf + get_visible_node(layout, step.left)->leaf_count;
        }
    for (int index = 0; index <= root; index++) {
        layout_node *node = &layout->nodes[index];
        node->x =
            TNC_SVG_WIDTH / 2.0 +
            layout->leaf_spacing * (node->first_leaf + 0.5 - layout->nodes[root].leaf_count / 2.0);
        if (node->is_drawn) {
            tnc_step step = get_children(layout, index);
            node->x =
                (get_visible_node(layout, step.left)->x + get_visible_node(layout, step.right)->x) /
                2;
        }
    }
}

static double get_y(const tree_layout *layout, const layout_node *node) {
    return layout->leaf_y - layout->level_spacing * node->height;
}

static double get_log2_size(const tree_layout *layout, int index) {
    const tnc_report *report = layout->writer->report;
    return index < layout->tensor_count
               ? log2(tnc_schedule_count_elements(report->schedule, report->schedule->modes[index]))
               : report->metrics->steps[index - layout->tensor_count].log2_size;
}

static void draw_leaf(const tree_layout *layout, int index) {
    const tnc_network *network = layout->writer->report->network;
    FILE *stream = layout->writer->stream;
    fprintf(stream, "<g transform=\"translate(%.1f %.1f)\">", layout->nodes[index].x,
            layout->leaf_y);
    if (index >= layout->tensor_count) {
        tnc_html_write_step_tooltip(layout->writer, index - layout->tensor_count);
        fprintf(stream,
                "<path class=\"marker\" d=\"M0 0l5 11h-10z\"/><text class=\"leaf muted\" x=\"15\" "
                "y=\"4\">%d tensors</text></g>\n",
                layout->nodes[index].tensor_count);
        return;
    }
    const char *name = network->sources[network->tensors[index].source].name;
    fputs("<title>Tensor ", stream);
    tnc_html_write_escaped(layout->writer, name);
    fputs("</title><path class=\"marker\" d=\"M-3 0h6v6h-6z\"/><text class=\"leaf\" x=\"15\" "
          "y=\"4\">",
          stream);
    tnc_html_write_escaped(layout->writer, name);
    fputs("</text></g>\n", stream);
}

static void draw_branch(const tree_layout *layout, int parent, int child) {
    const layout_node *from = &layout->nodes[parent], *to = get_visible_node(layout, child);
    double max_log2_size = fmax(1, layout->writer->report->metrics->log2_largest_tensor);
    double width =
        0.7 + 3.3 * pow(fmin(1, fmax(0, get_log2_size(layout, child)) / max_log2_size), 2);
    int hidden_count = layout->nodes[child].tensor_count - to->tensor_count;
    fprintf(layout->writer->stream,
            "<path class=\"branch%s\" stroke-width=\"%.1f\" d=\"M%.1f %.1fH%.1fV%.1f\"><title>%s "
            "elements",
            hidden_count ? " dashed" : "", width, from->x, get_y(layout, from), to->x,
            get_y(layout, to), tnc_format_power_of_two(get_log2_size(layout, child)).text);
    if (hidden_count)
        fprintf(layout->writer->stream, "&#10;Tensors in the collapsed chain: %d", hidden_count);
    fputs("</title></path>\n", layout->writer->stream);
    if (!to->is_drawn)
        draw_leaf(layout, child);
}

static void draw_step(const tree_layout *layout, int step) {
    const layout_node *node = &layout->nodes[layout->tensor_count + step];
    int heat = tnc_html_get_heat_level(layout->writer, step);
    fprintf(layout->writer->stream, "<circle class=\"h%d\" cx=\"%.1f\" cy=\"%.1f\" r=\"%.1f\">",
            heat, node->x, get_y(layout, node), 7.5 - heat);
    tnc_html_write_step_tooltip(layout->writer, step);
    fputs("</circle>\n", layout->writer->stream);
}

static void draw_tree(const tree_layout *layout) {
    FILE *stream = layout->writer->stream;
    fprintf(stream,
            "<svg id=\"tree\" viewBox=\"0 0 %d %.0f\" role=\"img\" aria-label=\"The contraction "
            "tree\">\n",
            TNC_SVG_WIDTH, layout->leaf_y + MARGIN_BOTTOM);
    for (int index = layout->tensor_count; index < 2 * layout->tensor_count - 1; index++)
        if (layout->nodes[index].is_drawn) {
            draw_branch(layout, index, get_children(layout, index).left);
            draw_branch(layout, index, get_children(layout, index).right);
        }
    for (int r = layout->tensor_count - 2; r >= 0; r--)
        if (layout->nodes[layout->tensor_count + layout->writer->ranking[r]].is_drawn)
            draw_step(layout, layout->writer->ranking[r]);
    for (int r = 0; r < LABELED_STEP_COUNT && r < layout->tensor_count - 1; r++) {
        const layout_node *node = &layout->nodes[layout->tensor_count + layout->writer->ranking[r]];
        fprintf(stream, "<text class=\"number\" x=\"%.1f\" y=\"%.1f\">%d</text>\n", node->x - 8,
                get_y(layout, node) - 5, layout->writer->ranking[r]);
    }
    fputs("</svg>\n", stream);
}

static double compute_costly_fraction(const tnc_html_writer *writer) {
    double costly_sum = 0, total = 0;
    for (int r = 0; r < writer->report->plan->step_count; r++) {
        total +=
            exp2(writer->log2_costs[writer->ranking[r]] - writer->log2_costs[writer->ranking[0]]);
        costly_sum = r < COSTLY_STEP_COUNT ? total : costly_sum;
    }
    return costly_sum / total;
}

void tnc_svg_write_tree(const tnc_html_writer *writer) {
    int tensor_count = writer->report->network->tensor_count;
    tree_layout layout = {writer, tensor_count,
                          .nodes = TNC_NEW(layout_node, 2 * tensor_count - 1)};
    select_nodes(&layout);
    position_nodes(&layout);
    fputs("<h2>Contraction tree</h2>\n<p>The result is at the top, and a thicker line is a larger "
          "tensor.",
          writer->stream);
    if (tensor_count - 1 > MAX_DRAWN_STEPS)
        fprintf(writer->stream,
                " These are the %d costliest of %d steps, with %.0f%% of the cost, and the steps "
                "that join them. A triangle is a subtree of cheaper steps, and a dashed line a "
                "chain of them.",
                COSTLY_STEP_COUNT, tensor_count - 1, 100 * compute_costly_fraction(writer));
    fputs("</p>\n<p>Cost relative to the costliest step:", writer->stream);
    for (int heat = 0; heat < TNC_HEAT_LEVEL_COUNT; heat++)
        fprintf(writer->stream, " <span class=\"key h%d\"></span>%s&nbsp;1/%d", heat,
                heat + 1 < TNC_HEAT_LEVEL_COUNT ? "over" : "under",
                4 << 2 * (heat + 1 < TNC_HEAT_LEVEL_COUNT ? heat : heat - 1));
    fputs("</p>\n", writer->stream);
    draw_tree(&layout);
    free(layout.nodes);
}
