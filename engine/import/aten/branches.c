#include "engine/import/aten/branches.h"

#include "engine/import/aten/arithmetic.h"

struct value *choose(struct aten *aten, struct value *condition, struct value *if_true,
                     struct value *if_false)
{
    if (condition && condition->is_constant) {
        return is_exactly(condition, 0) ? if_false : if_true;
    }
    return EMIT(aten, OP_CHOOSE, (union op_args){.elementwise.function = FUNCTION_WHERE}, condition,
                if_true, if_false);
}

struct value *if_taken(struct aten *aten, struct value *x, bool otherwise)
{
    if (!aten->is_taken) {
        return x;
    }
    return choose(aten, aten->is_taken, x, number(aten, DTYPE_BOOL, otherwise));
}

struct value *disarmed_operand(struct aten *aten, enum op_kind op, union op_args args,
                               struct value *const *inputs)
{
    struct value *operand = inputs[1];
    enum dtype dtype = dtype_of(aten, operand);
    if (dtype == DTYPE_FP32) {
        return operand;
    }
    enum function function = op == OP_ELEMENTWISE ? args.elementwise.function : FUNCTION_INPUT;
    bool divides = function == FUNCTION_DIVIDE || function == FUNCTION_MODULO;
    bool indexes = op == OP_GATHER || op == OP_TAKE || op == OP_PUT;
    /* Sizes and weights must stay known. They are computed in the shape walk, which copes. */
    bool is_size = dtype_of(aten, inputs[0]) != DTYPE_FP32 &&
                   follows_from_shapes(aten, inputs[0]) && follows_from_shapes(aten, operand);
    bool is_weight = operand->is_constant && inputs[0]->is_constant;
    bool is_safe_divisor =
        divides && operand->is_constant && rank_of(aten, operand) == 0 && !is_exactly(operand, 0);
    if ((!divides && !indexes) || is_size || is_weight || is_safe_divisor) {
        return operand;
    }
    return where(aten, aten->is_taken, operand, number(aten, dtype, divides));
}
