"""What a folder is for, judged by its name."""

import base64
import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

from milterd.core.settings import Mailboxes


class Role(IntEnum):
    """Within a nested name the highest wins: Trash/Junk is trash, and Archive/Spam is junk."""

    KEPT = 0
    SENT = 1
    DRAFTS = 2
    JUNK = 3
    TRASH = 4


USUAL_NAMES = {
    Role.JUNK: """Junk, Spam, Junk E-mail, Junk Email, Junk Mail, Junk-E-Mail, Bulk Mail, Spamverdacht,
        Unerwünscht, Courrier indésirable, Indésirables, Pourriel, Pourriels, Correo no deseado, No deseado,
        Posta indesiderata, Indesiderata, Lixo eletrônico, Lixo eletrónico, Ongewenste e-mail, Ongewenst,
        Skräppost, Uønsket e-post, Søppelpost, Uønsket mail, Roskaposti, Wiadomości-śmieci, Niechciane,
        Nevyžádaná pošta, Levélszemét, Önemsiz, Спам, Нежелательная почта, 迷惑メール, 垃圾邮件, 垃圾郵件,
        스팸함, 정크 메일""",
    Role.TRASH: """Trash, Bin, Deleted, Deleted Items, Deleted Messages, Expunged, Papierkorb,
        Gelöschte Elemente, Gelöschte Objekte, Gelöscht, Corbeille, Éléments supprimés, Papelera,
        Elementos eliminados, Cestino, Posta eliminata, Lixeira, Lixo, Itens excluídos, Itens eliminados,
        Prullenbak, Verwijderde items, Papperskorg, Papperskorgen, Borttagna objekt, Papirkurv, Slettet post,
        Slettede elementer, Roskakori, Poistetut, Kosz, Elementy usunięte, Koš, Odstraněná pošta, Kuka,
        Törölt elemek, Çöp kutusu, Корзина, Удаленные, Удалённые, ゴミ箱, ごみ箱, 削除済みアイテム, 已删除,
        已删除邮件, 垃圾桶, 휴지통, 지운 편지함""",
    Role.SENT: """Sent, Sent Items, Sent Messages, Sent Mail, sent-mail, Gesendet, Gesendete Elemente,
        Gesendete Objekte, Envoyés, Éléments envoyés, Messages envoyés, Enviados, Enviadas,
        Elementos enviados, Itens enviados, Inviata, Inviati, Posta inviata, Verzonden, Verzonden items,
        Skickat, Sendt, Sendt post, Sendte elementer, Lähetetyt, Wysłane, Elementy wysłane, Odeslané,
        Odeslaná pošta, Elküldött elemek, Отправленные, 送信済み, 送信済みアイテム, 已发送, 已发送邮件,
        寄件備份, 보낸 편지함""",
    Role.DRAFTS: """Drafts, Draft, Templates, Outbox, Entwürfe, Brouillons, Borradores, Bozze, Rascunhos,
        Concepten, Utkast, Kladder, Luonnokset, Kopie robocze, Wersje robocze, Koncepty, Piszkozatok,
        Taslaklar, Черновики, 下書き, 草稿, 草稿箱, 임시 보관함""",
}
ENCODED = re.compile(r"&([A-Za-z0-9+,]*)-")


def role_of(path: Sequence[str], settings: Mailboxes) -> Role:
    """`path` leads from the mailbox to the folder. Maildir++ nests with dots, and LAYOUT=fs with slashes."""
    return _role_of("/".join(path), settings)


@lru_cache(maxsize=4096)
def _role_of(path: str, settings: Mailboxes) -> Role:
    name = _comparable(ENCODED.sub(_decoded, path))
    return max((role for role, known in _names(settings) if known in name), default=Role.KEPT)


@lru_cache(maxsize=1)
def _names(settings: Mailboxes) -> list[tuple[Role, str]]:
    chosen = {role: getattr(settings, role.name.lower()) for role in USUAL_NAMES}
    return [
        (role, _comparable(name.strip()))
        for role, names in chosen.items()
        for name in (USUAL_NAMES[role].split(",") if names is None else names)
    ]


def _comparable(name: str) -> str:
    levels = unicodedata.normalize("NFC", name).casefold().replace(".", "/").strip("/")
    return f"/{levels}/"


def _decoded(run: re.Match[str]) -> str:
    """IMAP's modified UTF-7 (RFC 3501, 5.1.3)."""
    try:
        return base64.b64decode(run[1] + "==", "+,").decode("utf-16-be") or "&"
    except ValueError:
        return run[0]
