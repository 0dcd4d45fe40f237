#include "engine/checkpoint/pickle/pickle.h"

#include "engine/checkpoint/pickle/object_build.h"
#include "engine/checkpoint/pickle/pickle_calls.h"
#include "engine/checkpoint/pickle/pickle_literals.h"
#include "engine/checkpoint/pickle/pickle_stack.h"
#include "engine/checkpoint/torch/torch_storages.h"

#include <inttypes.h>

/* The size of the little-endian number that follows an opcode: a value, a length or an index. */
static const uint8_t operand_bytes[UINT8_MAX + 1] = {
    [PICKLE_BININT1] = 1,
    [PICKLE_BININT2] = 2,
    [PICKLE_BININT] = 4,
    [PICKLE_BINFLOAT] = 8,
    [PICKLE_LONG1] = 1,
    [PICKLE_LONG4] = 4,
    [PICKLE_SHORT_BINSTRING] = 1,
    [PICKLE_BINSTRING] = 4,
    [PICKLE_SHORT_BINUNICODE] = 1,
    [PICKLE_BINUNICODE] = 4,
    [PICKLE_BINUNICODE8] = 8,
    [PICKLE_SHORT_BINBYTES] = 1,
    [PICKLE_BINBYTES] = 4,
    [PICKLE_BINBYTES8] = 8,
    [PICKLE_BYTEARRAY8] = 8,
    [PICKLE_EXT1] = 1,
    [PICKLE_EXT2] = 2,
    [PICKLE_EXT4] = 4,
    [PICKLE_BINPUT] = 1,
    [PICKLE_LONG_BINPUT] = 4,
    [PICKLE_BINGET] = 1,
    [PICKLE_LONG_BINGET] = 4,
    [PICKLE_FRAME] = 8,
};

struct machine {
    struct contents *contents;
    struct region *region;
    struct stream *stream;
    struct pickle_stack stack;
    struct error *error;
};

#define FAIL_DAMAGED(machine, reason)                                                              \
    FAIL((machine)->error, ERROR_INVALID_CHECKPOINT, "the pickle is damaged: %s at byte %" PRIu64, \
         (reason), (machine)->stream->position_bytes - 1)

static bool pop(struct machine *machine, size_t count, struct popped *popped)
{
    return pickle_stack_pop(&machine->stack, count, popped, machine->error);
}

static bool push(struct machine *machine, struct object *value)
{
    return pickle_stack_push(&machine->stack, value, machine->error);
}

static bool push_new(struct machine *machine, struct object value)
{
    return push(machine, object_create(machine->region, value, machine->error));
}

/* Adds values to a container as a dict, a sequence or a set would take them. */
static bool fill(struct machine *machine, struct object *target, enum object_kind kind,
                 struct popped values)
{
    /* An instance may be of any container's subclass. */
    if (target->kind != kind && target->kind != OBJECT_INSTANCE) {
        return FAIL_DAMAGED(machine, "values are added to something that cannot hold them");
    }
    if (kind != OBJECT_DICT) {
        return object_add_items(machine->region, target, values.items, values.count,
                                machine->error);
    }
    bool ok = values.count % 2 == 0 || FAIL_DAMAGED(machine, "a key has no value");
    for (size_t i = 0; ok && i < values.count; i += 2) {
        ok = object_add_entry(machine->region, target, values.items[i], values.items[i + 1],
                              machine->error);
    }
    return ok;
}

static struct object *make_container(struct machine *machine, enum object_kind kind,
                                     struct popped values)
{
    struct object *container =
        object_create(machine->region, (struct object){.kind = kind}, machine->error);
    return container && fill(machine, container, kind, values) ? container : NULL;
}

static bool push_container(struct machine *machine, enum object_kind kind, size_t count)
{
    struct popped values;
    return pop(machine, count, &values) && push(machine, make_container(machine, kind, values));
}

static bool extend_container(struct machine *machine, enum object_kind kind, size_t count)
{
    struct popped values;
    if (!pop(machine, count, &values)) {
        return false;
    }
    struct object *target = pickle_stack_top(&machine->stack, machine->error);
    return target && fill(machine, target, kind, values);
}

static bool push_global(struct machine *machine)
{
    struct popped parts;
    if (!pop(machine, 2, &parts)) {
        return false;
    }
    if (parts.items[0]->kind != OBJECT_STRING || parts.items[1]->kind != OBJECT_STRING) {
        return FAIL_DAMAGED(machine, "a global's name is not a string");
    }
    struct object global;
    return pickle_make_global(parts.items[0]->text, parts.items[1]->text, machine->region, &global,
                              machine->error) &&
           push_new(machine, global);
}

/* The operands are a callable, its arguments and, for NEWOBJ_EX, keywords that are dropped. */
static bool push_call(struct machine *machine, size_t operand_count, pickle_call_function *call)
{
    struct popped operands;
    if (!pop(machine, operand_count, &operands)) {
        return false;
    }
    /* TorchScript calls an enum on a bare value. */
    if (operands.items[1]->kind != OBJECT_SEQUENCE && !machine->contents->checkpoint.script) {
        return FAIL_DAMAGED(machine, "a call's arguments are not a tuple");
    }
    return push(machine,
                call(machine->contents, operands.items[0], operands.items[1], machine->error));
}

/* Python 2's old-style instance: the class and its arguments follow a mark. */
static bool push_old_instance(struct machine *machine)
{
    struct popped operands;
    if (!pop(machine, UP_TO_MARK, &operands)) {
        return false;
    }
    if (operands.count == 0) {
        return FAIL_DAMAGED(machine, "an instance has no class");
    }
    struct popped values = {operands.items + 1, operands.count - 1};
    struct object *arguments = make_container(machine, OBJECT_SEQUENCE, values);
    return arguments && push(machine, pickle_call(machine->contents, operands.items[0], arguments,
                                                  machine->error));
}

static bool set_state(struct machine *machine)
{
    struct popped operands;
    if (!pop(machine, 2, &operands)) {
        return false;
    }
    operands.items[0]->state = operands.items[1];
    return push(machine, operands.items[0]);
}

static bool execute(struct machine *machine, enum pickle_opcode opcode, uint64_t operand)
{
    struct pickle_stack *stack = &machine->stack;
    struct popped popped;
    struct object literal;
    switch (opcode) {
    case PICKLE_FRAME: /* only a hint for buffering */
        return true;
    case PICKLE_MARK:
        return pickle_stack_add_mark(stack, machine->error);
    case PICKLE_POP:
        return pop(machine, 1, &popped);
    case PICKLE_POP_MARK:
        return pop(machine, UP_TO_MARK, &popped);
    case PICKLE_DUP:
        return push(machine, pickle_stack_top(stack, machine->error));

    case PICKLE_BINPUT:
    case PICKLE_LONG_BINPUT:
        return pickle_stack_remember(stack, operand, machine->error);
    case PICKLE_MEMOIZE:
        return pickle_stack_remember(stack, stack->memo_count, machine->error);
    case PICKLE_BINGET:
    case PICKLE_LONG_BINGET:
        return pickle_stack_recall(stack, operand, machine->error);

    case PICKLE_EMPTY_TUPLE:
    case PICKLE_EMPTY_LIST:
        return push_container(machine, OBJECT_SEQUENCE, 0);
    case PICKLE_TUPLE1:
    case PICKLE_TUPLE2:
    case PICKLE_TUPLE3:
        return push_container(machine, OBJECT_SEQUENCE, 1 + (size_t)opcode - PICKLE_TUPLE1);
    case PICKLE_TUPLE:
    case PICKLE_LIST:
        return push_container(machine, OBJECT_SEQUENCE, UP_TO_MARK);
    case PICKLE_APPEND:
        return extend_container(machine, OBJECT_SEQUENCE, 1);
    case PICKLE_APPENDS:
        return extend_container(machine, OBJECT_SEQUENCE, UP_TO_MARK);

    case PICKLE_EMPTY_DICT:
        return push_container(machine, OBJECT_DICT, 0);
    case PICKLE_DICT:
        return push_container(machine, OBJECT_DICT, UP_TO_MARK);
    case PICKLE_SETITEM:
        return extend_container(machine, OBJECT_DICT, 2);
    case PICKLE_SETITEMS:
        return extend_container(machine, OBJECT_DICT, UP_TO_MARK);

    case PICKLE_EMPTY_SET:
        return push_container(machine, OBJECT_SET, 0);
    case PICKLE_FROZENSET:
        return push_container(machine, OBJECT_SET, UP_TO_MARK);
    case PICKLE_ADDITEMS:
        return extend_container(machine, OBJECT_SET, UP_TO_MARK);

    case PICKLE_STACK_GLOBAL:
        return push_global(machine);
    case PICKLE_REDUCE:
        return push_call(machine, 2, pickle_call);
    case PICKLE_NEWOBJ:
        return push_call(machine, 2, pickle_new_object);
    case PICKLE_NEWOBJ_EX:
        return push_call(machine, 3, pickle_new_object);
    case PICKLE_OBJ:
        return push_old_instance(machine);
    case PICKLE_BUILD:
        return set_state(machine);
    case PICKLE_BINPERSID:
        return pop(machine, 1, &popped) &&
               push(machine, torch_resolve_id(machine->contents, popped.items[0], machine->error));

    default:
        return pickle_read_literal(opcode, operand, machine->stream, machine->region, &literal,
                                   machine->error) &&
               push_new(machine, literal);
    }
}

static bool read_protocol(struct stream *stream, struct error *error)
{
    uint8_t header[2];
    if (!stream_read(stream, header, sizeof header, error)) {
        return false;
    }
    if (header[0] != PICKLE_PROTO || header[1] < OLDEST_PICKLE_PROTOCOL ||
        header[1] > NEWEST_PICKLE_PROTOCOL) {
        return FAIL(error, ERROR_INVALID_CHECKPOINT,
                    "the pickle is damaged, or its protocol is not %d to %d; save it again with "
                    "torch.save's default protocol",
                    OLDEST_PICKLE_PROTOCOL, NEWEST_PICKLE_PROTOCOL);
    }
    return true;
}

static bool run_until_stop(struct machine *machine)
{
    for (int count = 0; count < MAX_PICKLE_OPCODES; count++) {
        uint8_t opcode;
        if (!stream_read(machine->stream, &opcode, 1, machine->error)) {
            return false;
        }
        if (opcode == PICKLE_STOP) {
            return true;
        }
        uint64_t operand;
        if (!stream_read_unsigned(machine->stream, operand_bytes[opcode], &operand,
                                  machine->error) ||
            !execute(machine, opcode, operand) ||
            !contents_check_size(machine->contents, machine->error)) {
            return false;
        }
    }
    return FAIL(machine->error, ERROR_INVALID_CHECKPOINT,
                "the pickle is longer than the limit of %d opcodes", MAX_PICKLE_OPCODES);
}

const struct object *pickle_read(struct contents *contents, struct stream *stream,
                                 struct error *error)
{
    struct machine machine = {
        .contents = contents,
        .region = &contents->region,
        .stream = stream,
        .error = error,
    };
    const struct object *result = NULL;
    if (read_protocol(stream, error) && run_until_stop(&machine)) {
        result = pickle_stack_top(&machine.stack, error);
    }
    pickle_stack_release(&machine.stack);
    return result;
}
