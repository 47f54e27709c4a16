#include "card.h"

#include "parts.h"

Card make_card(const Plan *plan, const char *input_name) {
    const InputCard input =
        read_card(input_name ? join_path(plan->input->files.path, input_name) : NULL);
    const char *base_model = update_metadata(plan, &input),
               *section = own_section(plan, &input, base_model),
               *rest = input.rest ? input.rest : "";
    return (Card){
        text("---\n%s---\n%s%s%s", mapping_text(input.metadata), section, *rest ? "\n" : "", rest),
        base_model, .holds_input = input.rest};
}
