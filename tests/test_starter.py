"""The model that ships. These messages are model-written, and none is among those that it has learned."""

import os

import pytest

from milterd.core.models import default
from milterd.core.policy import DEFAULT_CUT
from milterd.core.scorer import Scorer
from milterd.core.text.message import Message
from milterd.store.starter import STARTER_PATH, starter_model

WANTED = {
    "empty": ("", ""),
    "receipt": ("Thanks for your order", "We charged $18.50 to your card. We'll email you when it ships."),
    "code": ("Your sign-in code", "Your code is 771204. It is valid for 5 minutes. Don't share it."),
    "reset": ("Forgot your password?", "Click the link to choose a new one, or ignore this email."),
    "bounce": ("Returned mail", "Your message could not be delivered: 550 no such user here."),
    "newsletter": ("Autumn at the shop", "New teas are in, 15% off this week. Shop now. Unsubscribe."),
    "German": ("Ihre Quittung", "Wir danken für den Auftrag. Das Geld für die Lieferung ist eingegangen."),
    "Spanish": ("Pago recibido", "Su pago de $320.00 se aplicó a su tarjeta. Gracias por su preferencia."),
    "Finnish": ("Tilausvahvistus", "Kiitos tilauksestasi! Toimitamme paketin 24 tunnin kuluessa."),
    "Russian": ("Билеты на поезд", "Оплата прошла. Ваши билеты во вложении, счастливого пути!"),
    "Persian": ("رسید پرداخت", "پرداخت شما با موفقیت انجام شد. از خرید شما سپاسگزاریم."),
    "Japanese": ("ご注文ありがとうございます", "ご注文を承りました。発送が完了しましたらご連絡いたします。"),
    "Chinese": ("支付成功", "您的订单已支付成功，我们会尽快为您安排发货。"),
    "Amharic": ("ሰላም!", "ስብሰባው በ 24 ሰዓት ውስጥ ይጀምራል። እባክዎ በሰዓቱ ይገኙ!"),
}
SPAM = {
    "inheritance": (
        "Urgent and confidential",
        "Dear friend, I am a barrister. My late client left a fund of 12.5 million dollars, and I want to "
        "present you as his next of kin. Kindly send your full name and phone number to claim it.",
    ),
    "prize": (
        "Congratulations, you are our winner!",
        "You have been selected to claim a free reward. Take this short survey now, before your prize "
        "expires. If you wish to be removed from future mailings, click here.",
    ),
}


def is_flagged(subject, text):
    [opinion] = Scorer(starter_model()).opinions([default.terms(Message(subject, text))])
    return opinion.log_odds >= DEFAULT_CUT


def test_wanted_mail_passes_in_any_language():
    assert [kind for kind, mail in WANTED.items() if is_flagged(*mail)] == []


@pytest.mark.parametrize("kind", SPAM)
def test_plain_spam_is_flagged(kind):
    assert is_flagged(*SPAM[kind])


def test_it_is_small_and_sound_and_rejects_nothing():
    assert os.path.getsize(STARTER_PATH) < 4_000_000
    assert default.flaw_in(starter_model(), True) is None
    assert not Scorer(starter_model()).may_reject
