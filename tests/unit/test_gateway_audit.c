#include "gateway/audit.h"
#include "gateway/control.h"
#include "seeded.h"

#define FLOOD 30000

void control_note_audit(void)
{
}

static void drain(uint32_t counts[AUDIT_DECISION_END])
{
    struct egress_message message;

    for (struct span bytes; audit_peek(&bytes); audit_pop()) {
        assert_true(egress_decode(bytes, &message));
        counts[message.audit.decision] += message.audit.count;
    }
}

TEST(a_flood_of_one_decision_hides_no_other_and_its_loss_is_counted)
{
    for (enum audit_decision flooded = 0; flooded < AUDIT_DROPPED; flooded++) {
        uint32_t counts[AUDIT_DECISION_END] = {0};

        for (int i = 0; i < FLOOD; i++)
            audit_record(&(struct audit_event){flooded, "dns", "api.example.com"});
        for (enum audit_decision decision = 0; decision < AUDIT_DROPPED; decision++)
            audit_record(&(struct audit_event){decision, "https", "example.org"});
        drain(counts);

        assert_true(counts[AUDIT_DROPPED] > 0);
        assert_int_equal(counts[flooded] + counts[AUDIT_DROPPED], FLOOD + 1);
        for (enum audit_decision decision = 0; decision < AUDIT_DROPPED; decision++)
            assert_true(decision == flooded || counts[decision] == 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_of_one_decision_hides_no_other_and_its_loss_is_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
